"""The constants of this package. `pithset.search.parameters` defines their units."""

from typing import NamedTuple

from pithset.search.parameters import Refinement, SizeRule


class ScreeningParameters(NamedTuple):
    """Parameters of `site_screening.py`, set by `bench_inputs.py tfidf`."""

    # Items against which every site is screened, and sites that enter the swaps of one round.
    sample_size: SizeRule = SizeRule(base=600, per_center=10)
    pool_size: SizeRule = SizeRule(base=500, per_center=10)
    # Ratio of the cost to the mean cost at all centers, below which screening is skipped.
    min_cost_ratio: float = 0.4
    # Sites per center up to which it runs regardless, and the gain that then justifies a round.
    small_cluster_size: int = 150
    min_compact_gain: float = 2e-3
    # Rounds at effort 1, and their total work.
    max_rounds: int = 5
    max_work: float = 5e8


class NetworkParameters(NamedTuple):
    """Parameters of the `network_*.py` modules, set by `bench_roads.py` on Moscow and Sydney."""

    # Entries of a summary's sparse cost matrix, which set the number of cells: if there are several
    # summaries, and if there is one. Then the minimum number of cells per center.
    entry_count: int = 150_000
    max_entry_count: int = 1_000_000
    min_seeds_per_center: int = 8
    # Seeds that are added to the junctions, per cell of the summary, and the fraction of the
    # vertices beyond which a network of both saves too little.
    extra_seed_ratio: int = 2
    max_junction_fraction: float = 0.5
    # Summaries whose solutions are recombined, the items up to which that is done, and its work.
    summary_count: int = 4
    max_recombined_items: int = 120_000
    recombination_work: float = 5e7
    # Seeds that are drawn uniformly, per seed that is drawn by weight.
    uniform_seed_ratio: float = 0.3
    # Roots of each shortest-path forest that estimates the traffic.
    root_counts: tuple[int, ...] = (10, 20, 40, 80)
    # Factor on the length of a link whose direction is not known to be drivable.
    fallback_link_factor: float = 2.0
    # Work of the search on the summary after its first local optimum, per entry.
    work_per_entry: int = 150
    # Work of the polish, the limits on the trial sites per center, and the work of one trial
    # beyond its search.
    polish_work: float = 5e7
    trial_counts: tuple[int, int] = (8, 64)
    trial_overhead: float = 30_000
    # Junctions per center from which no polish follows on the whole network.
    large_cluster_size: int = 1000
    # Trial sites that are searched in parallel.
    batch_size: int = 2
    # Fraction of the vertices that must be sites for the trials to be junctions.
    dense_site_fraction: float = 0.5
    # Relative gain below which a move is rounding error.
    min_gain: float = 1e-12
    # Cells on which a free k is estimated.
    estimate_seed_count: int = 1000
    # Work of the searches from the sites of a capacitated problem, and the limits on their number.
    site_work: float = 5e9
    site_counts: tuple[SizeRule, SizeRule] = (
        SizeRule(base=50, per_center=6),
        SizeRule(base=400, per_center=15),
    )
    # Fraction of the median distance to a center, within which those sites are densest.
    site_focus: float = 0.3


class UncapacitatedParameters(NamedTuple):
    """Parameters of `solver.py`. No benchmark is recorded, except where one is named."""

    # Locations per uncertain item in a summary.
    max_locations: int = 12
    # Multiples of the summary size that are drawn before stratification: in low dimension, where
    # ordering them takes most of the time, and in high dimension.
    oversampling_factors: tuple[int, int] = (2, 4)
    # Summary items per item of the pilot sample.
    pilot_divisor: int = 3
    # Standard deviations of a sample's outlier fraction that are added to `problem.outliers`.
    # The benchmarks of commit 563a265 led to this margin; the function is not recorded.
    outlier_margin: int = 3
    # Support per unit of inclusion probability.
    support_scale: float = 1.5
    # Samples per fit. Raised together with `planted_clusters` in `bench_recovery.py` (01c3055).
    max_sample_count: int = 100
    # Gain that justifies another sample. It is multiplied by the square of `Objective.power`.
    min_gain: float = 1e-3
    # Local searches between two recombinations, and local searches per result that is refined.
    generation_size: int = 5
    searches_per_finalist: int = 3
    # Refits on the sample: the minimum and the maximum.
    refit_counts: tuple[int, int] = (3, 300)
    # Refits on all items, if the last refit on the sample gained as much. See `bench_recovery.py`.
    final_refinement: Refinement = Refinement(max_refits=5, min_gain=0.1)
    # Gain that justifies another refit on the sample, divided by effort to the given exponent.
    min_refit_gain: float = 3e-4
    refit_gain_effort_exponent: int = 3


class RepairParameters(NamedTuple):
    """Parameters of `repair.py`. No benchmark is recorded as having set any of them.

    `planted_clusters` in `bench_recovery.py` checks that the repair finds every cluster.
    """

    # Gain that justifies a repair after the first. Heavy tails always allow a smaller one.
    min_repeated_gain: float = 5e-3
    # High-cost items per sample, and centers proposed from them.
    sample_size: int = 500
    proposal_count: int = 32
    # Fraction of the distance that a removal adds which remains after a refit.
    loss_factor: float = 0.7
    refinement: Refinement = Refinement(max_refits=4)
    # For `has_missed_clusters`: the multiple of the mean cost of an item that marks it as costly,
    # and the fraction of the mean cost of a cluster that a removal is assumed to lose.
    costly_ratio: float = 4.0
    typical_loss: float = 0.25


class MinibatchParameters(NamedTuple):
    """Parameters of `minibatch.py`. No benchmark is recorded for any of them."""

    # Fraction of the sample size in a batch, which is at least as large as the summary.
    batch_fraction: float = 1 / 4
    # Batches per refinement; and batch sizes in the pool from which weighted items are drawn.
    max_steps: int = 12
    pool_batch_count: int = 16
    # Items on which convergence is measured.
    validation_size: int = 2000
    # Items in a batch that move a center. With fewer, the batch may lack the center's real group.
    min_cluster_size: int = 8
    # Items expected at a center, and ratio of expected to observed weight, that mark it overfitted.
    min_expected_count: int = 4
    overfit_ratio: int = 4
    # Ratio of an item's distance from its center to the offset of a center that splits the cluster.
    split_divisor: int = 100
    # Steps required per unit fraction of reassigned weight: at least `min_steps_per_churn`, and
    # one for every `centers_per_step` centers.
    min_steps_per_churn: int = 22
    centers_per_step: float = 4.5
    # Gain over the last `gain_window` steps that justifies another.
    min_gain: float = 6e-4
    gain_window: int = 2


SCREENING = ScreeningParameters()
NETWORK = NetworkParameters()
UNCAPACITATED = UncapacitatedParameters()
REPAIR = RepairParameters()
MINIBATCH = MinibatchParameters()
