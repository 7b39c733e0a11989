"""The sizes, budgets and thresholds of the search.

The constants are in immutable groups, here and in each subpackage's `parameters` module.
`swaps.sizing` derives the values that depend on the input. Numerical tolerances, and chunk sizes
that only divide the work, are named in the modules that use them.

Units
-----
Each comment starts with the unit. *Work* is an estimate in nanoseconds that is computed from array
sizes and never measured, so that a fit is reproducible. A *gain* is a decrease in cost as a
fraction of the cost. A *refit* moves each center to fit its cluster, and assigns the items again.

Provenance
----------
The search was tuned on many of the inputs in `benchmarks/`, but the Git history rarely records
which benchmark set a value, so each group states only what is recorded. After changing a value, run
`random_shapes` in `benchmarks/bench_table.py` with a new `BENCH_SEED`, which draws unseen inputs.
"""

from typing import NamedTuple


class SizeRule(NamedTuple):
    """A count that grows linearly with the number of centers, k."""

    base: int = 0
    per_center: float = 0
    minimum: int = 0

    def compute_size(self, k: int) -> int:
        return max(self.minimum, int(self.base + self.per_center * k))


class Refinement(NamedTuple):
    """The stopping rule of `Problem.refine_solution`."""

    max_refits: int
    min_gain: float = 0.0


class Ascent(NamedTuple):
    """The length of a subgradient ascent, and the iterations after which a stalled step shrinks."""

    max_iterations: int
    max_stalled_iterations: int


class OutlierParameters(NamedTuple):
    """Thresholds for choosing whole outliers by packing. No benchmark is recorded for any."""

    # Items up to which `solve_problem` tries packing.
    max_item_count: int = 2000
    # Ratios of the cost with whole outliers to the cost with a split one, above which packing is
    # tried in a search and in an assignment to fixed centers.
    search_cost_ratio: float = 1.01
    assignment_cost_ratio: float = 1.001


class ServiceLevelParameters(NamedTuple):
    """Parameters of `service_level.py`, set on the instances of `bench_opening.py`."""

    # Multiples of the mean cost per unit of weight: the penalties that are tried in turn, and the
    # one that follows a search for centers that meet the level at any cost.
    penalty_ratios: tuple[float, ...] = (0.5, 2.0, 12.0)
    max_penalty_ratio: float = 1e7
    # Steps that lower the penalty again, and the possible gain that justifies one.
    max_secant_steps: int = 8
    min_gain: float = 5e-4
    # Pairs of item and site in the tabu search; and in all its steps, of which there is a maximum.
    max_table_size: int = 4_000_000
    max_swap_costs: int = 100_000_000
    max_swap_steps: int = 400
    # Sites that are drawn for it where they cannot all be listed.
    pool_size: SizeRule = SizeRule(base=1000, per_center=10)
    # Steps for which a site that moved stays put: from the first value to below the second.
    tenures: tuple[int, int] = (2, 6)
    # Factor per step on the cost of excess weight, or its divisor at a feasible solution.
    multiplier_factor: float = 1.4
    # Multiples of the last penalty with which items are assigned to given centers with capacities.
    assignment_penalty_ratios: tuple[float, ...] = (1.0, 8.0)
    # Refits of free centers after the tabu search.
    refinement: Refinement = Refinement(max_refits=10, min_gain=1e-4)


class ProgramParameters(NamedTuple):
    """The limits of `location_program.py`, set on `small` in `bench_capacities.py`."""

    # Items, and pairs of item and site, up to which HiGHS checks every solution.
    max_small_items: int = 30
    max_small_pairs: int = 3000
    # Its branch-and-bound nodes per unit of effort, and the gain that it must find.
    max_nodes: int = 200
    min_gain: float = 1e-3
    # Pairs of item and site up to which it is the last resort, and seconds per unit of effort.
    max_pairs: int = 250_000
    timeout_seconds: float = 10.0
    # Sites per item among which the last resort chooses free centers within `max_distance`.
    free_sites_per_item: int = 12
    # The optimality gap at which the last resort stops, if it must meet a service level.
    max_gap: float = 0.01


class CostCurveParameters(NamedTuple):
    """Parameters of `cost_curve.py`. No benchmark is recorded for any of them."""

    # Items in the summary for the largest k, and multiples of it drawn before stratification.
    summary_size: SizeRule = SizeRule(base=4000, per_center=100)
    oversampling_factor: int = 8
    # Values of k up to which each has its own search. Beyond, a k has one if it is at least
    # `search_ratio` times the last that had one, so that the time grows about linearly with k.
    max_searched_k: int = 20
    search_ratio: float = 1.2
    # Draws per added center, and refits, where the previous solution is extended without a search.
    draws_per_center: int = 32
    extension_refinement: Refinement = Refinement(max_refits=2)
    # Refits after a search that extends the previous k.
    refinement: Refinement = Refinement(max_refits=20, min_gain=1e-6)
    # Ratio of values of k. Slopes are measured from k / window to k, and from k to k * window.
    knee_window: float = 1.25
    # Fraction of the cost by which a solution may exceed the optimum.
    cost_noise: float = 0.01
    # Ratio of the slopes before and after a knee. It is 1.7 for k-median of a uniform square.
    min_knee_ratio: float = 2.0


class DistortionParameters(NamedTuple):
    """Parameters of `distortion.py`. No benchmark is recorded for any of them."""

    # Items from the data and from the summary on which starting centers are found.
    data_sample_size: SizeRule = SizeRule(base=2000, per_center=200)
    summary_sample_size: SizeRule = SizeRule(base=4000, per_center=400)
    # Starts that each omit one center.
    omission_count: int = 4
    # Steps from each start, and steps per swap. The others follow the gradient.
    step_count: int = 12
    swap_period: int = 4
    # Fraction of a cluster's radius in the first step, and factors after a success and a failure.
    initial_step_size: float = 0.5
    step_growth: float = 1.3
    step_decay: float = 0.4


OUTLIERS = OutlierParameters()
SERVICE_LEVEL = ServiceLevelParameters()
PROGRAM = ProgramParameters()
COST_CURVE = CostCurveParameters()
DISTORTION = DistortionParameters()
