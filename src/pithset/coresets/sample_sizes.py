"""How many items the coreset constructions keep. The solvers' sizes are in `search.parameters`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pithset.coresets.thinning import DEFAULT_MAX_LOCATIONS
from pithset.data.items import Items
from pithset.objectives.problem import Problem

ITEMS_PER_CENTER = 200  # The default size of a coreset or a stream.
MIN_EPS = 1e-15  # Already keeps every item; a smaller eps would overflow the size rules.
_MIN_ITEMS_PER_CENTER = 20
_STREAM_CANDIDATE_COUNT = 24_000  # Items that a stream's reduction orders before it draws.


@dataclass(frozen=True)
class SamplingParameters:
    """The size of a sample, and the steps that improve its accuracy.

    Attributes
    ----------
    size : int
        The maximum number of items.
    max_locations : int
        The maximum number of locations in an uncertain item.
    oversampling_factor : int
        The number of items that are ordered before the final draw, as a multiple of `size`.
    calibrate : bool
        Whether the weights are adjusted to each cluster's totals.
    uses_geometry : bool
        Whether ordering and calibration use coordinates, in addition to labels and costs.
    """

    size: int
    max_locations: int = DEFAULT_MAX_LOCATIONS
    oversampling_factor: int = 48
    calibrate: bool = True
    uses_geometry: bool = True


def compute_seeding_sample_size(k: int) -> int:
    """Return the number of items on which an approximate solution's 2 k centers are seeded."""
    return max(2000, 40 * k)


def compute_prefilter_pilot_size(k: int) -> int:
    """Return the number of items on which the prefilter seeds its `k` centers."""
    return max(1000, 25 * k)


def compute_fit_summary_size(k: int) -> int:
    """Return the number of items in the summary on which a streamed fit is solved."""
    return 6000 + 300 * k


def build_stream_parameters(size: int, max_locations: int) -> SamplingParameters:
    """Return the parameters for reducing a stream's parts to `size` items."""
    return SamplingParameters(size, max_locations, max(3, _STREAM_CANDIDATE_COUNT // size))


class SizeRule(NamedTuple):
    """A size of `factor` (k + 2)^`center_exponent` / eps^`eps_exponent` items."""

    factor: float
    eps_exponent: float
    center_exponent: float = 1.0

    def compute_size(self, k: int, eps: float) -> int:
        size = self.factor * (k + 2) ** self.center_exponent / eps**self.eps_exponent
        return max(math.ceil(size), _MIN_ITEMS_PER_CENTER * (k + 2))

    def __str__(self) -> str:
        power = "" if self.center_exponent == 1 else f"^{self.center_exponent:g}"
        return f"{self.factor:g} (k + 2){power} / eps^{self.eps_exponent:g}"


# For each objective, the rule for any data, and the rule for certain points in few dimensions,
# where stratification gains most. benchmarks/bench_coresets.py checks them. The strips around k
# lines narrow as k grows, and so gain less from it.
_SIZE_RULES = {
    "kmedian": (SizeRule(0.5, 2), SizeRule(2, 1.2)),
    "kmeans": (SizeRule(2, 2), SizeRule(4, 1.2)),
    "klines": (SizeRule(9, 1.35, 1.35),),
}
_DEFAULT_SIZE_RULES = (SizeRule(2, 2),)  # For an objective without measurements.
_INDEPENDENT_SIZE_RULE = SizeRule(4, 2)


def choose_size_for_eps(
    problem: Problem, items: Items, eps: float, draws_independently: bool
) -> tuple[SamplingParameters, SizeRule]:
    """Return the parameters that met `eps` in the benchmarks, and the rule for their size."""
    eps = max(eps, MIN_EPS)

    def compute_size(rule: SizeRule) -> int:
        return rule.compute_size(problem.k, eps)

    rules = _SIZE_RULES.get(problem.objective.name, _DEFAULT_SIZE_RULES)
    is_low_dimensional = (
        problem.objective.metric.has_free_centers and items.is_certain and items.dimension <= 3
    )
    rule = min(rules, key=compute_size) if is_low_dimensional else rules[0]
    if draws_independently:
        rule = max(_INDEPENDENT_SIZE_RULE, rule, key=compute_size)
    max_locations = max(DEFAULT_MAX_LOCATIONS, math.ceil(0.8 / eps))
    return SamplingParameters(compute_size(rule), max_locations), rule
