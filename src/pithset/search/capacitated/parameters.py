"""The constants of this package. `pithset.search.parameters` defines their units."""

from typing import NamedTuple

from pithset.search.parameters import Ascent, Refinement, SizeRule


class CapacitatedParameters(NamedTuple):
    """The search for capacitated centers, set on `bench_capacities.py`."""

    # Items in the summary, and multiples of it that are drawn before stratification.
    summary_size: SizeRule = SizeRule(per_center=25, minimum=1000)
    oversampling_factor: int = 8
    # Multiple of the summary size on which the starts and some finalists are refitted and compared.
    sample_ratio: int = 6
    finalist_count: int = 2
    # Multiple of the best cost on the summary up to which a start is among them.
    max_overfit_ratio: float = 1.15
    # Searches while the centers leave some items unreachable, and such items added before each.
    max_summary_count: int = 6
    added_item_count: int = 200
    # Items up to which all are searched if no centers of the summary admit an assignment.
    max_searched_items: int = 100_000
    # Swaps that a flow evaluates, and their work, per unit of effort; sites that are drawn to find
    # one that opens; mean cluster costs that a swap may lose before refits; and a gain that counts.
    max_swaps: int = 40
    swap_budget: float = 1e8
    swap_draw_count: int = 8
    max_swap_loss: float = 6.0
    min_swap_gain: float = 1e-3
    # Multiples of the best cost above which a flow is abandoned: if many refits may follow, and
    # otherwise.
    max_start_ratio: float = 2.0
    max_cost_ratio: float = 1.05
    # Refits of a trial, and the work of one search after which there are none. Refits of a plan.
    refinement: Refinement = Refinement(max_refits=20, min_gain=1e-4)
    max_refit_work: float = 2e9
    plan_refits: int = 10
    # Sites up to which centers are not refitted; sites up to which a pool has all; and its size
    # otherwise.
    few_sites: SizeRule = SizeRule(base=100, per_center=6)
    all_sites: SizeRule = SizeRule(base=400, per_center=20)
    pool_size: SizeRule = SizeRule(base=100, per_center=10)
    # Sites in an item's list: those of this many average clusters, and a minimum.
    depth: int = 6
    min_width: int = 48
    # Work of the annealing per unit of effort: for each item up to `annealed_size`, and at most.
    # A summary gets a fraction of it.
    work_per_item: float = 1.5e6
    annealed_size: SizeRule = SizeRule(base=100, per_center=12)
    max_work: float = 6e9
    summary_work_fraction: float = 0.18
    # The work is divided into rounds, whose number is `round_items` over that size, up to a limit.
    round_items: int = 900
    max_rounds: int = 3
    # Multiple of the mean cost of an item that is the first temperature.
    temperature: float = 0.5
    # Mean demands of spare capacity that each center has at least on a summary.
    summary_slack: float = 0.5
    # Trials that are kept. After the best, some are packed: their total items per unit of effort.
    max_trials: int = 6
    max_extra_items: float = 4000


class CapacitatedDualParameters(NamedTuple):
    """Parameters of `dual.py`, set on `sscflp` in `bench_capacities.py`."""

    # Sites up to which it runs. With more, an ascent of this length is far from converged.
    max_sites: int = 200
    ascent: Ascent = Ascent(max_iterations=150, max_stalled_iterations=10)
    # Fraction of the duality gap per step, the factor by which a stalled step shrinks, and the gap
    # of the best bound that is assumed, as a fraction of the multipliers' sum.
    initial_step_size: float = 1.0
    step_decay: float = 0.7
    assumed_gap: float = 0.02
    # Fraction of the previous direction that is kept.
    momentum: float = 0.7
    # Fraction of the mean multiplier that bounds the scale of each from below.
    min_scale_fraction: float = 0.1
    # Sites in the binary knapsack, and the units into which it divides the uncovered demand.
    core_size: int = 48
    resolution: int = 2000
    # Work of the flows that evaluate the proposed sets, per unit of effort.
    evaluation_budget: float = 8e7


class AssignmentParameters(NamedTuple):
    """Parameters of `assignment.py`. No benchmark is recorded for any of them."""

    # Items near a boundary that are packed, and the factor by which they grow after a failure, up
    # to a multiple of their first number.
    boundary_size: SizeRule = SizeRule(base=600, per_center=30)
    boundary_growth: int = 4
    max_boundary_ratio: int = 16
    # Multiple of the boundary's regrets by which its prices may change before it grows once.
    max_price_jump: float = 1000.0
    # Multiple of a center's excess load that its boundary items cover.
    excess_coverage: float = 1.5
    # Multiple of the boundary size above which prices are first corrected on every n-th item.
    sampling_threshold: int = 100
    sampling_stride: int = 16
    # Rounds of price correction, and the imbalance that ends them as a fraction of the boundary.
    max_rounds: int = 8
    max_imbalance_fraction: float = 1 / 4
    # Representatives per boundary item, and the assumed items at full resolution per boundary.
    representatives_per_item: int = 3
    resolution_scale: int = 8
    # Fraction of a typical cost that is added as noise, which exceeds the rounding error of
    # float32; and items from which that cost is estimated.
    perturbation: float = 1e-4
    amplitude_sample_size: int = 1000
    # Work of the annealing per unit of effort, for each boundary item up to `annealed_size`.
    work_per_item: float = 1e5
    annealed_size: SizeRule = SizeRule(base=400, per_center=5)
    # Rank per center, among the regrets, of the one that is the unit of cost; and that unit's
    # multiple that is the first temperature.
    regret_rank_per_center: int = 5
    temperature: float = 0.4


class FlowParameters(NamedTuple):
    """Parameters of `min_cost_flow.py`, set on `bench_capacities.py`."""

    # Centers in an item's first candidate list, and entries in all lists.
    initial_width: int = 8
    max_entry_count: int = 16_000_000
    # Items from which an infeasible flow is first solved on every n-th of them.
    min_coarsened_size: SizeRule = SizeRule(base=200, per_center=8)
    coarsening_stride: int = 4
    # Fraction of the cost that longer lists may still save, by the dual bound.
    max_gap: float = 1e-5
    # Work per round, per pair of item and center, per list entry, and per entry read in a search.
    overhead: int = 250_000
    work_per_cost: int = 3
    work_per_entry: int = 40
    work_per_read: int = 3


class PackingParameters(NamedTuple):
    """The annealing of `packing.py`, set on `bench_capacities.py`."""

    # Stages of one cooling; the last of them, in which penalties no longer fall; and the times
    # that those run at most while no assignment is feasible.
    stage_count: int = 60
    closing_stage_count: int = 10
    max_closings: int = 6
    # Factor on the temperature over one cooling.
    cooling_factor: float = 0.05
    # Units of cost per mean demand: the initial penalty above a site's price, and its minimum.
    initial_penalty: float = 2.0
    min_penalty: float = 0.3
    # Factors per stage on the penalty of a site whose load violates a limit, and of any other.
    penalty_growth: float = 1.3
    penalty_decay: float = 0.95
    # Further factor on all penalties in a closing stage that ends with a violation.
    closing_penalty_growth: float = 1.5
    # Fraction of the mean demand that is added to any violation.
    min_violation: float = 0.1
    # Units of cost by which one move changes the price of a site while their count is wrong.
    count_price_step: float = 1e-3
    # Fraction of the work that shifts single items; the mean rank of a target among the open sites;
    # draws for items to eject from there; and the probability of ejecting no second one.
    shift_fraction: float = 0.15
    mean_shift_rank: float = 1.0
    max_ejection_draws: int = 60
    single_ejection_probability: float = 0.5
    # Mean rank, in clusters, of a site that opens or closes, and probability that it is distant.
    mean_site_rank: float = 1.0
    distant_probability: float = 0.1
    # Probability that a change of sites also removes nearby items; their maximum number; and the
    # clusters over which they are spread.
    extra_removal_probability: float = 0.5
    max_removals: int = 10
    removal_span: float = 3.0
    # Probabilities that insertions use the prices, and that they are ordered by regret and not by
    # demand. A priority is multiplied by this minimum factor plus a uniform draw.
    priced_probability: float = 0.5
    regret_probability: float = 0.5
    min_priority_factor: float = 0.5
    # Units of cost that a move may lose before its clusters are relocated, and the cluster size
    # above which they are relocated proportionally less often.
    relocation_margin: float = 2.0
    relocated_cluster_size: float = 5.0
    # List entries whose reading takes as long as a move's overhead, and as one removal; and work
    # per entry.
    reads_per_move: int = 20
    reads_per_removal: int = 12
    work_per_read: float = 5.0


CAPACITATED = CapacitatedParameters()
CAPACITATED_DUAL = CapacitatedDualParameters()
ASSIGNMENT = AssignmentParameters()
FLOW = FlowParameters()
PACKING = PackingParameters()
