"""The constants of this package. `pithset.search.parameters` defines their units."""

import math
from typing import NamedTuple

from pithset.data.items import Items
from pithset.search.parameters import SizeRule


class Budget(NamedTuple):
    """The limits of one item-weighting search, which ends at the first that it reaches."""

    # Work: the larger of the two.
    base_work: float
    work_per_center: float
    # Steps: the smaller of so many per item, and `step_scale` times k to the power of 1.5.
    steps_per_item: int
    step_scale: int
    # Multiplies both limits.
    factor: float = 1.0

    def compute_limits(self, item_count: int, k: int) -> tuple[float, float]:
        """Return the work and the number of steps."""
        work = max(self.base_work, self.work_per_center * k)
        step_count = min(self.steps_per_item * item_count, self.step_scale * k**1.5)
        return self.factor * work, self.factor * step_count


class WeightingStrategy(NamedTuple):
    """How `item_weighting.py` chooses and accepts swaps, and raises penalties."""

    # Whether an item's first penalty is its weight. Otherwise it is 1.
    uses_weights: bool
    # Fraction of the first penalty that a step adds, and steps per center until that expires.
    increment: float
    memory_per_center: int
    # Sites that one step evaluates.
    trial_count: int
    # Multiples of a low removal loss: the mean increase that is accepted, at first and at last.
    temperatures: tuple[float, float]


class WeightingParameters(NamedTuple):
    """Parameters of `item_weighting.py`, set on a few instances of `bench_covering.py`."""

    # Where every item must be covered, each step takes its best swap, even at a loss.
    full_cover: WeightingStrategy = WeightingStrategy(False, 1.0, 10_000, 128, (1e30, 1e30))
    # Otherwise many items stay uncovered, so a forced swap would rarely be repaired. Short runs at
    # a high temperature vary the arrangement, and the best of them continue at a low one.
    exploration: WeightingStrategy = WeightingStrategy(True, 0.03, 100, 16, (0.1, 0.008))
    refinement: WeightingStrategy = WeightingStrategy(True, 0.02, 50, 16, (0.016, 0.002))
    # Factor by which a site's last change decays whenever the site is drawn.
    change_decay: float = 0.85
    # Stages of constant temperature, at least.
    min_stage_count: int = 16
    # Quantile of the removal losses that is the unit of temperature.
    temperature_quantile: float = 0.25
    # Steps after which a site that moved may move again, and after which an increment expires.
    max_tenure: int = 2
    max_memory: int = 2**18
    # Slots among which the one of least loss is sought.
    max_scanned_slots: int = 512
    # Fraction of the highest gain from which the greedy start opens a site.
    greedy_gain_fraction: float = 0.95
    # Work per step, per evaluated site, per entry that it reads, and per entry of a moved site.
    step_work: float = 100.0
    trial_work: float = 4.0
    site_work: float = 50.0
    entry_work: float = 1.2
    toggle_work: float = 8.0


class CoveringParameters(NamedTuple):
    """Parameters of `set_cover.py` and `reachability.py`. `bench_covering.py` measures them."""

    # The search for a full cover; and all explorations, and all refinements, of a partial one.
    full_budget: Budget = Budget(1e9, 2e5, 200, 300)
    exploration_budget: Budget = Budget(1e9, 4e5, 1000, 6000)
    refinement_budget: Budget = Budget(7e8, 4e5, 700, 4000)
    # Explorations, at least and at most; the work that one needs per entry of an open site; and
    # explorations per refinement.
    run_counts: tuple[int, int] = (2, 16)
    run_work_per_entry: float = 6000.0
    runs_per_refinement: int = 4
    # Fraction of the weight below which a partial cover is also searched as a full one.
    near_full_fraction: float = 0.01
    # Pairs of item and covering site in one search: a minimum, and a number per item.
    base_entry_count: int = 4_000_000
    entries_per_item: int = 4
    # Locations, items and sites from which the number of pairs is estimated.
    probe_location_count: int = 128
    min_probe_item_count: int = 16
    probe_site_count: int = 20_000
    # Fraction of a budget for each round on a subset.
    round_budget_factor: float = 0.25
    # Sites per item up to which a round has all sites, or the first round a uniform sample.
    max_sites_per_item: int = 64
    # Sites per center in each round of a full cover, and in the successive ones of a partial cover.
    pool_sites_per_center: int = 48
    sample_sites_per_center: tuple[int, ...] = (48, 48, 24, 12, 8, 6)
    # Sites that are ranked by their distance from the centers.
    ranked_site_count: int = 200_000
    # The rounds of a full cover: the margin, as a fraction of the radius, and the fraction of a
    # center's sites to which it may move.
    full_cover_rounds: tuple[tuple[float, float], ...] = (
        *[(0.0, 1.0)] * 3,
        *[(0.005, 1.0), (0.005, 0.2), (0.005, 0.1), (0.01, 0.05), (0.01, 0.03)],
        *[(0.02, 0.03), (0.02, 0.01), (0.04, 0.01), (0.08, 0.01)],
    )
    # Items per center that a round must afford. Otherwise groups of centers are searched
    # in so many passes, with so many centers and sites per item, and this fraction of a budget.
    min_items_per_center: int = 100
    group_pass_count: int = 3
    group_size: int = 200
    group_sites_per_item: int = 24
    group_budget_factor: float = 0.04
    # The score by which an item joins the active set: its fraction of the radius to this exponent,
    # and the score if it is uncovered.
    critical_exponent: int = 24
    uncovered_score: float = 20.0
    # Work for comparing some items with all sites.
    best_site_work: float = 5e8
    # Pairs up to which the integer program has all items, and pairs in it otherwise. HiGHS can
    # overrun its time limit by a minute on a program with a million.
    max_program_entries: int = 300_000
    program_subset_entries: int = 200_000
    # Total weight in the program, and its seconds per unit of effort.
    program_weight_scale: float = 1e4
    timeout_seconds: float = 10.0
    # Factor on the effort of the search that follows a program without a result.
    retry_factor: int = 4
    # Steps toward each uncertain item's median, which is its site if centers are free.
    median_step_count: int = 50

    def compute_max_entry_count(self, item_count: int) -> int:
        return max(self.base_entry_count, self.entries_per_item * item_count)


class KCenterParameters(NamedTuple):
    """Parameters of `kcenter.py`. No benchmark is recorded for any of them."""

    # Items per sample: a base that falls with the mean support size, and a minimum per center.
    base_sample_size: int = 600
    min_sample_size_per_center: int = 12
    # Rounds per unit of effort. The first tries every threshold, and the others the last two.
    round_count: int = 8
    # Fractions of the best cost: the thresholds, and the one above which the best centers are the
    # start of the search.
    threshold_fractions: tuple[float, ...] = (0.0, 0.35, 0.55, 0.7, 0.8, 0.9, 0.97)
    warm_start_fraction: float = 0.75
    # Sites up to which all are searched, and sites that are drawn otherwise.
    max_enumerated_sites: int = 2000
    drawn_site_count: int = 400
    # Pairs of site and center up to which every swap is evaluated exactly.
    max_exact_swaps: int = 100
    # For certain points: pairs of item and site per center up to which all are searched at once,
    # and sites that are drawn otherwise.
    max_pair_count: int = 1_500_000
    pool_size: SizeRule = SizeRule(per_center=24, minimum=300)
    # Fractions of the radius by which it shrinks until that fails, each with its fraction of the
    # budget; and the steps of one size.
    radius_steps: tuple[tuple[float, float], ...] = (
        (0.06, 0.01),
        (0.015, 0.05),
        (0.004, 0.3),
        (0, 0.6),
    )
    max_step_count: int = 40
    # The budget for all items and listed sites, and the fraction of it for any other round.
    budget: Budget = Budget(6e8, 2e5, 200, 500)
    round_budget_factor: float = 0.02
    # Rounds that cover points with free centers. The next tries the thresholds, and the rest refit.
    search_round_count: int = 4
    # Refits for certain and for uncertain items, and the divisor of a step that fails.
    certain_refits: int = 20
    uncertain_refits: int = 8
    step_divisor: int = 3

    def compute_sample_size(self, k: int, items: Items) -> int:
        base_size = self.base_sample_size / math.sqrt(items.mean_support_size)
        return int(max(base_size, self.min_sample_size_per_center * k))


WEIGHTING = WeightingParameters()
COVERING = CoveringParameters()
KCENTER = KCenterParameters()
