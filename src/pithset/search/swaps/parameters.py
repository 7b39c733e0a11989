"""The constants of this package. `pithset.search.parameters` defines their units."""

from typing import NamedTuple

from pithset.search.parameters import Ascent, Refinement, SizeRule


class SplitSchedule(NamedTuple):
    """Rounds that add and remove centers. A round *fails* unless it gains `min_gain`."""

    # Fraction of the centers in the first round, and the factor on their number after a failure.
    fraction: float
    decay: float
    min_gain: float
    max_failures: int
    # Refits after the additions, and again after the removals.
    refinement: Refinement
    work_budget: float


class SizingParameters(NamedTuple):
    """Coefficients of `build_search_parameters`. No benchmark is recorded, except where named."""

    # Effort above which only the number of searches and the refinement grow.
    max_effort_scale: int = 8
    # Items up to which the search runs on all of them, and items in the summary of a larger input.
    # Each is the minimum of its rules, times effort to the given exponent.
    direct_sizes: tuple[SizeRule, ...] = (
        SizeRule(per_center=240, minimum=4000),
        SizeRule(base=8000, per_center=120),
        SizeRule(base=40_000, per_center=30),
    )
    summary_sizes: tuple[SizeRule, ...] = (
        SizeRule(per_center=80, minimum=2000),
        SizeRule(base=4000, per_center=60),
        SizeRule(base=20_000, per_center=15),
    )
    summary_effort_exponent: float = 0.7
    # Fraction of that summary, and its minimum items, for points in up to `max_low_dimension`
    # dimensions that minibatches refine. Set on `tables` in `bench_real_data.py`.
    low_dimension_summary: tuple[float, int] = (0.5, 1400)
    max_low_dimension: int = 8
    # Items per center in the sample, which are divided by powers of the dimension and of the mean
    # support size, down to a minimum. Univariate data get a fraction of the result.
    sample_size_per_center: int = 4000
    dimension_exponent: float = 0.6
    support_size_exponent: float = 0.4
    min_sample_size_per_center: int = 300
    univariate_sample_divisor: int = 3
    # Centers. A smaller k gets the sample of `small_k`. Above `large_k` each center gets fewer
    # items, because the work of a refit would otherwise grow with k squared.
    small_k: int = 20
    large_k: int = 50
    # Minimum sample size: a multiple of the summary, and a fraction of the input up to some items.
    min_sample_to_summary_ratio: int = 3
    min_sample_fraction: float = 1 / 8
    max_fractional_sample_size: int = 24_000
    # Ratios of input size to sample size that justify sampling, for a pass over the input that
    # takes less than `slow_pass_work` and for one that takes more.
    min_reductions: tuple[float, float] = (3, 1.4)
    slow_pass_work: float = 1e7
    # Passes over the input in the work budget, and its limits in work. The maximum is divided by
    # the dimension, and the budget of a sampled input by `sampled_budget_divisor`.
    budget_passes: int = 100
    min_budget: float = 6e6
    max_budget: float = 8e7
    sampled_budget_divisor: int = 3
    # The divisor for a summary of unsampled items in high dimension, and the factor for unsampled
    # uncertain items at effort 1. `small_table` and `uncertain_seeds` set them.
    summarized_budget_divisor: int = 4
    uncertain_budget_factor: int = 3
    budget_effort_exponent: float = 0.8
    # Work per pair of item and site in the budget for enumerated sites, and its limits in work.
    work_per_cost: int = 12
    site_budgets: tuple[float, float] = (2e6, 3e8)
    site_budget_effort_exponent: float = 0.5
    # Work per unit of effort.
    refinement_budget: float = 2e7


class WorkParameters(NamedTuple):
    """The model that converts budgets to iterations. No benchmark is recorded for any value."""

    # Work per refit; and centers whose distances take as long as updating the assigned center.
    refit_overhead: int = 60_000
    update_centers: int = 16
    # Work of an interchange sweep, per entry of the sparse cost matrix and per site.
    sweep_per_entry: int = 5
    sweep_per_site: int = 300
    # Work of a subgradient iteration, fixed and per site. Each entry adds 1.
    ascent_overhead: int = 20_000
    ascent_per_site: int = 20


class EnumerationParameters(NamedTuple):
    """Thresholds of `get_enumerable_sites`. No benchmark is recorded for any of them."""

    # Sites that are enumerated whatever the number of items.
    always_enumerated: SizeRule = SizeRule(base=32, per_center=2)
    # Work of the dense cost matrix, and sites per center below which that work is not limited.
    max_work: float = 8e7
    sites_per_center: int = 60
    # Entries of the sparse cost matrix.
    max_entry_count: int = 4_000_000


class RoundingParameters(NamedTuple):
    """The choice of sites around free centers, set on `medoids` in `bench_real_data.py`.

    In high dimension no site is near a free center, so many are almost equally good. The minimum
    sizes therefore grow with the dimension, d.
    """

    # Items per dimension in the summary, which has at least `SearchParameters.direct_size`.
    items_per_dimension: int = 50
    # Multiples of that size that are drawn before stratification.
    oversampling_factor: int = 2
    # Sites per center and `depth` of the sparse costs, for summaries that hold the two `coverages`
    # of the items. They are interpolated. On a small sample, more would only fit its noise.
    coverages: tuple[float, float] = (0.3, 0.9)
    sites_per_center: tuple[int, int] = (9, 28)
    depths: tuple[int, int] = (3, 8)
    # In low dimension, annealing gains more than further sites do. These are the maximum sites per
    # center there, and the work per center at the higher of the `coverages`.
    low_dimension_sites_per_center: int = 16
    work_per_center: float = 200_000
    # Minimum sites per dimension.
    sites_per_dimension: int = 8
    # Dimension above which the minimums do not grow.
    max_dimension: int = 512


class DivisiveParameters(NamedTuple):
    """Parameters of `divisive.py`, set on `patches` in `bench_real_data.py`."""

    # Centers, and work of one pass over the summary, from which it replaces the swap search.
    min_k: int = 64
    min_pass_work: float = 1.5e7
    # Neighbors of a center, including itself.
    degree: int = 16
    # Items on which the centers of one stage are found, and ratio of the centers of two stages.
    sample_size: SizeRule = SizeRule(base=6000, per_center=14)
    stage_ratio: float = 3.0
    # Further items per center in the pool from which an early stage draws its sample by score.
    pool_items_per_center: int = 80
    # Ratio of the centers after and before one round of splits, and proposals per split.
    max_growth: float = 1.75
    draw_count: int = 4
    # Fraction of the centers that a round of relocation adds and removes, and rounds of it.
    relocated_fraction: float = 0.15
    max_rounds: int = 50
    # Gain that justifies another round, and fraction of the splits' gain that must remain after the
    # removals. Both are divided by the square of the effort.
    min_gain: float = 1e-3
    min_retained_gain: float = 0.35


class LocalSearchParameters(NamedTuple):
    """Parameters of `local_search.py`. No benchmark is recorded, except where one is named."""

    # Rounds of swaps before the work budget is used.
    max_rounds: int = 30
    # Gain that justifies another round: in general, in high dimension, and for enumerated sites
    # without outliers.
    min_gain: float = 1e-3
    min_high_dimension_gain: float = 5e-3
    min_site_gain: float = 0.25
    # The same on a summary, without and with later splits. Set on `tables` in `bench_real_data.py`.
    min_summary_gains: tuple[float, float] = (0.005, 0.15)
    # Proposals per round, and draws per proposal in low and in high dimension. In high dimension a
    # proposal attracts only its own cluster, so a few rounds with many draws are best.
    pool_size: SizeRule = SizeRule(per_center=0.5, minimum=32)
    draws_per_proposal: tuple[int, int] = (5, 12)
    max_low_dimension: int = 4
    # Refits per round in low and in high dimension. A round is wasted if it finds what they would.
    round_refits: tuple[int, int] = (8, 1)
    # Nearest centers whose costs bound an item's entries in the sparse cost matrix: in general, in
    # a recombination, and with at most `sparse_sites_per_center` sites and items per center.
    depth: int = 3
    recombination_depth: int = 6
    sparse_site_depth: int = 5
    sparse_sites_per_center: int = 30
    # Multiple of the total cost that limits the weighted cost of one item.
    cost_limit_ratio: int = 4
    # Refits after swaps, before perturbation, and after a restart.
    swap_refinement: Refinement = Refinement(max_refits=20, min_gain=2e-5)
    initial_refinement: Refinement = Refinement(max_refits=10, min_gain=1e-5)
    restart_refinement: Refinement = Refinement(max_refits=2)
    # Refits of a single center. A median that starts inside a tight cluster leaves it slowly.
    convex_refinement: Refinement = Refinement(max_refits=500, min_gain=1e-6)
    # Perturbations without `min_gain` before a restart; proposals and work per item in each.
    max_stalled_rounds: int = 3
    perturbation_pool_size: SizeRule = SizeRule(per_center=5, minimum=32)
    annealing_work_per_item: int = 1000
    # Mean locations per item above which perturbations use only `thinned_locations` of each.
    max_unthinned_locations: int = 12
    thinned_locations: int = 3
    # Exponent of `Objective.power` in the temperature of a perturbation. With squared distances, a
    # refit recovers much more of what a swap loses.
    temperature_exponent: int = 3
    # Rounds of splits and merges on all items, and on a summary, where small gains are only noise.
    # They were set on `kmeans_instances` in `bench_real_data.py`.
    split_schedules: tuple[SplitSchedule, SplitSchedule] = (
        SplitSchedule(0.2, 0.7, 2e-4, 7, Refinement(max_refits=10, min_gain=2e-4), 3e8),
        SplitSchedule(0.1, 0.5, 0.015, 1, Refinement(max_refits=3, min_gain=1e-4), 3e8),
    )
    # Proposals that are drawn in such a round, given the number of centers that it adds.
    split_draws: SizeRule = SizeRule(per_center=3, minimum=32)
    # Ratio of the distance that a removal adds to the cluster's mean distance, if it is isolated.
    isolation_ratio: float = 2.5
    # Items up to which `Objective.draw_centers` is used, and pairs of item and drawn center.
    max_items_for_drawn_centers: int = 1000
    drawn_cost_count: int = 200_000
    # Fractions of the work budget for the Lagrangian ascents and for the annealing after them.
    ascent_budget_fraction: float = 0.6
    annealing_budget_fraction: float = 0.4
    # Ascents per search, and the iterations of each.
    max_ascent_count: int = 40
    ascent: Ascent = Ascent(max_iterations=40, max_stalled_iterations=5)


class InterchangeParameters(NamedTuple):
    """The annealing schedule of `interchange.py`. No benchmark is recorded for it."""

    # Fractions of a cluster's mean cost: the first temperature and the last.
    temperatures: tuple[float, float] = (0.12, 0.003)
    # Sweeps over all sites, per site.
    max_sweeps_per_site: int = 5


class OpeningParameters(NamedTuple):
    """The search with opening costs, set on the instances of `bench_opening.py`."""

    # Items on which k centers are evaluated for an estimate of k, and the refits of those centers.
    sample_size: SizeRule = SizeRule(base=1000, per_center=20)
    estimate_refinement: Refinement = Refinement(max_refits=2)
    # Ratio to the best k so far, up to which k is doubled.
    max_overshoot: int = 4
    # Centers that one swap search may add.
    spare_slots: SizeRule = SizeRule(base=8, per_center=0.5)
    # Gain that justifies another descent among enumerated sites.
    min_site_gain: float = 1e-3
    # Nearest centers whose costs bound an item's entries: the maximum, which applies while there
    # are at most the given number of entries.
    max_depth: int = 6
    max_deep_entry_count: int = 300_000
    # Minimum work for annealing among enumerated sites, per pair of item and site and in total.
    work_per_cost: int = 1500
    max_raised_budget: float = 1e8
    # Fraction of the centers that the first step adds or removes before a refit.
    step_fraction: float = 0.1
    # Such steps at most, draws per added center, and the refits after each step.
    max_steps: int = 40
    draws_per_center: SizeRule = SizeRule(per_center=4, minimum=32)
    step_refinement: Refinement = Refinement(max_refits=20, min_gain=1e-4)
    # Work that limits those refits, and their minimum.
    step_work: float = 5e7
    min_step_refits: int = 3
    # Sites of low opening cost that join a pool of proposals.
    cheap_site_count: SizeRule = SizeRule(base=100, per_center=20)


class LagrangianParameters(NamedTuple):
    """The subgradient ascent of `lagrangian.py`. No benchmark is recorded for any value."""

    # Fraction of a quantile of the removal losses that each open site gains at the start.
    initial_gain_fraction: float = 0.7
    initial_gain_quantile: float = 0.02
    # Fractions of the duality gap per step, and the factor by which a stalled step shrinks.
    initial_step_size: float = 0.5
    min_step_size: float = 1e-4
    step_decay: float = 0.6
    # Fraction of the previous direction that is kept.
    momentum: float = 0.85
    # Fraction of the subgradient's squared norm that bounds the direction's from below.
    min_norm_fraction: float = 0.1
    # Fraction of the mean cost that bounds the scale of a multiplier from below.
    min_scale_fraction: float = 0.5
    # Duality gap, as a fraction of the cost, that counts as closed.
    gap_tolerance: float = 1e-6


SIZING = SizingParameters()
WORK = WorkParameters()
ENUMERATION = EnumerationParameters()
ROUNDING = RoundingParameters()
DIVISIVE = DivisiveParameters()
LOCAL_SEARCH = LocalSearchParameters()
INTERCHANGE = InterchangeParameters()
OPENING = OpeningParameters()
LAGRANGIAN = LagrangianParameters()
