"""The constants of this package. `pithset.search.parameters` defines their units."""

from typing import NamedTuple

from pithset.search.parameters import Ascent, SizeRule


class GenerationSchedule(NamedTuple):
    """The stopping rule of `column_generation.py`. Gaps are fractions of the best known cost."""

    # The gap that ends the search, and the gap that the search for the largest gain may add.
    target_gap: float
    tolerance: float
    # Work after which no round starts, unless there have been fewer than `min_rounds`.
    work_budget: float
    min_rounds: int
    # The gap that the first multipliers are assumed to have.
    initial_loss: float = 0.1


class BoundParameters(NamedTuple):
    """Parameters of the lower bounds, set on the inputs that `bench_certificates.py` names."""

    # Nearest centers whose costs bound an item's multiplier.
    depth: int = 4
    # Iterations for a stored matrix.
    site_ascent: Ascent = Ascent(max_iterations=1500, max_stalled_iterations=20)
    # Entries up to which the matrix is stored. So is a larger one if a pass over it has this work.
    stored_entry_count: int = 2_000_000
    stored_pass_work: float = 5e8
    # Cells that replace more points than this, per dimension above the first, and their maximum.
    cell_count: SizeRule = SizeRule(base=8000, per_center=800)
    max_cell_count: int = 200_000
    # Items in the coreset whose multipliers are lifted, and the multiples of that number of items
    # or of locations from which it is used.
    sample_size: SizeRule = SizeRule(base=2000, per_center=150)
    min_item_ratio: int = 4
    min_location_ratio: int = 50
    # For `lower_bound`, for a coreset whose multipliers are lifted, and for the items after that.
    schedule: GenerationSchedule = GenerationSchedule(5e-4, 2e-4, 8e9, 8)
    sample_schedule: GenerationSchedule = GenerationSchedule(2e-3, 1e-3, 2e9, 6)
    lifted_schedule: GenerationSchedule = GenerationSchedule(2e-3, 1e-3, 6e9, 3, 0.02)
    # Cells and schedule of the quick bound by which the error of a coreset of cells is divided.
    quick_cell_count: SizeRule = SizeRule(base=200, per_center=50)
    quick_schedule: GenerationSchedule = GenerationSchedule(0.08, 5e-3, 5e8, 4)


class GenerationParameters(NamedTuple):
    """The rounds of `column_generation.py`. The *loss* is the gap that the multipliers cause."""

    max_rounds: int = 100
    # Limits of the factor by which the estimated loss falls in one round.
    loss_decay: tuple[float, float] = (0.5, 0.8)
    # Rounds that must gain the tolerance, unless the loss exceeds this multiple of the tolerance.
    stall_rounds: int = 4
    stall_loss_ratio: float = 10
    # Fraction of the loss that the search for the largest gain may add.
    tolerance_fraction: float = 0.3
    # Fraction of the gap that bounds the tolerance from below.
    gap_fraction: float = 0.04
    # Limits of the smoothing, which otherwise equals the loss.
    smoothing_range: tuple[float, float] = (0.003, 0.1)
    # Proximal steps in a round. They stop at this fraction of the work of pricing.
    max_steps: int = 6
    step_work_fraction: float = 0.25
    # Sites that join the working set in a round, and old sites that stay in it.
    added_count: SizeRule = SizeRule(base=10, per_center=8)
    kept_count: SizeRule = SizeRule(base=60, per_center=30)
    # Items from which both counts shrink, to bound the entries, and the fraction that remains.
    max_full_item_count: int = 60_000
    min_count_fraction: float = 0.15


class ProximalParameters(NamedTuple):
    """One step of `proximal_dual.py`."""

    # Standard deviations of a cell's cost in the half-width of its hinge.
    cell_width: float = 2.0
    # Fraction of the mean cost that bounds the scale of a multiplier from below.
    min_scale: float = 0.5
    # Fraction of its scale by which a multiplier can rise.
    step_size: float = 0.3
    # Fraction of a cluster's mean cost by which a site's gain must lead to open it fully.
    penalty: float = 0.03
    # Evaluations, stored corrections, and the curvature at which L-BFGS has converged.
    evaluation_count: int = 20
    history_length: int = 8
    min_curvature: float = 1e-14
    # Work of an evaluation per entry and per item, and of building an entry.
    entry_work: float = 1.5
    item_work: float = 30
    build_work: float = 30


class PricingParameters(NamedTuple):
    """The searches for the largest gain in `site_pricing.py`."""

    # Multiples of `Metric.estimate_work` for a listed site, and work per box and location.
    list_work: float = 3.0
    location_work: float = 8.0
    # Work per box and per call, apart from the locations.
    box_work: float = 2000
    call_work: float = 300_000
    # Items times sites per center in one chunk of listed sites.
    chunk_entries: int = 500_000
    # Work of one branch and bound, or else per location, and the fraction of the rest per level.
    work_budget: float = 1.5e9
    location_budget: float = 5000
    level_fraction: float = 0.4
    # Boxes in a level up to which each is bisected several times at once, and those bisections.
    few_box_count: int = 40
    bisection_count: int = 3


BOUNDS = BoundParameters()
GENERATION = GenerationParameters()
PROXIMAL = ProximalParameters()
PRICING = PricingParameters()
