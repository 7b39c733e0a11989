"""The steps of "chen" and the "lss" methods: partition the items, draw some, and thin those."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pithset.coresets import ring_sampling
from pithset.coresets.samplers import Sample
from pithset.coresets.thinning import DEFAULT_MAX_LOCATIONS, thin_without_centers
from pithset.coresets.transport_thinning import compute_probability_error, thin_by_transport
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.results.coreset import EMPIRICAL_GUARANTEE, EXACT_GUARANTEE
from pithset.results.coreset1d import format_upper_bound
from pithset.runtime.kernels import Array
from pithset.search.bounds.uncertain_items import bound_uncertain_optimum, supports_mean_bound

# "lss-metric" groups items by total probability. A `size` allows one such class for this many items
# per center.
_ITEMS_PER_MASS_CLASS = 50
_THINNING_FRACTION = 0.5  # The part of eps that is left for thinning if items are drawn too.


class RingSample(NamedTuple):
    """Items, their indices in the input, and the `guarantee` and `bound` of a `Coreset`."""

    items: Items
    indices: Array
    guarantee: str
    bound: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class RingSampler:
    """Reduces `items`, which have positive weights and the existence probabilities `masses`."""

    problem: Problem
    partition_items: ring_sampling.Partitioner
    items: Items
    masses: Array
    rng: np.random.Generator

    def sample_to_size(self, size: int, max_locations: int) -> RingSample:
        """Keep at most `size` items of at most `max_locations` locations, without a proof."""
        sample = Sample(self.items, np.arange(len(self.items)))
        if self.partition_items is ring_sampling.partition_lss_metric:
            items = thin_without_centers(self.problem, self.items, max_locations, self.rng)
            sample = Sample(items, sample.indices)
        if len(self.items) > size:
            class_count = max(1, size // (_ITEMS_PER_MASS_CLASS * self.problem.k))
            # An exponent just above 1 keeps the extreme masses from forming a class of their own.
            ratio = max(2, (self.masses.max() / self.masses.min()) ** (1.001 / class_count))
            partition = self.partition_items(
                self.problem, sample.items, self.masses, ratio, self.rng
            )
            draw_count = ring_sampling.compute_draws_for_size(partition, size)
            sample = ring_sampling.sample_cells(sample.items, partition, draw_count, self.rng)
        items = thin_without_centers(self.problem, sample.items, max_locations, self.rng)
        guarantee = EXACT_GUARANTEE if items is self.items else EMPIRICAL_GUARANTEE
        return RingSample(items, sample.indices, guarantee)

    def sample_to_eps(self, eps: float, delta: float, max_locations: int | None) -> RingSample:
        """Keep what the proof requires. Exceeding `max_locations` forfeits that proof."""
        metric = self.problem.objective.metric
        if metric.has_triangle_inequality and metric.locations_are_sites:
            sample = self._sample_with_proof(eps, delta)
        else:
            sample = RingSample(self.items, np.arange(len(self.items)), EXACT_GUARANTEE)
        if max_locations is None:
            return sample
        items = thin_without_centers(self.problem, sample.items, max_locations, self.rng)
        if items is sample.items:
            return sample
        return RingSample(items, sample.indices, EMPIRICAL_GUARANTEE)

    def _sample_with_proof(self, eps: float, delta: float) -> RingSample:
        """Draw items and thin them, dividing `eps` between the steps; see docs/guarantees.md."""
        problem = self.problem
        probabilistic_guarantee = (
            f"Probabilistic: with probability at least 1 - {delta:g}, the relative error is at "
            f"most {eps:g} for every {problem.k} centers."
        )
        is_sparse = np.diff(self.items.get_segments()[0]).max() <= DEFAULT_MAX_LOCATIONS
        if is_sparse or self.partition_items is ring_sampling.partition_chen:
            sample = self._draw_items(eps, delta, None)
            is_exact = sample.items is self.items
            guarantee = EXACT_GUARANTEE if is_exact else probabilistic_guarantee
            return RingSample(sample.items, sample.indices, guarantee)
        min_cost = certified_cost = bound_uncertain_optimum(problem, self.items)
        if not supports_mean_bound(problem, self.items):
            seeded_cost = ring_sampling.bound_optimum_by_seeding(
                problem, self.items, delta / 2, self.rng
            )
            min_cost = max(certified_cost, seeded_cost)
        sample = self._draw_items((1 - _THINNING_FRACTION) * eps, delta, min_cost)
        is_drawn = sample.items is not self.items
        # Rounded probabilities scale the sample's cost, which is below twice the true cost.
        thinning_eps = eps * (_THINNING_FRACTION if is_drawn else 1)
        thinning_eps -= 2 * compute_probability_error(self.items)
        thinned = thin_by_transport(problem, sample.items, thinning_eps * min_cost, self.rng)
        if thinned is None:
            guarantee = probabilistic_guarantee if is_drawn else EXACT_GUARANTEE
            return RingSample(sample.items, sample.indices, guarantee)
        if is_drawn:
            return RingSample(thinned.items, sample.indices, probabilistic_guarantee)
        guarantee = (
            f"Certified: no cost is off by more than {format_upper_bound(thinned.transport_cost)} "
            f"plus {format_upper_bound(thinned.weight_error)} of itself"
        )
        if thinned.transport_cost <= thinning_eps * certified_cost:
            guarantee += (
                f", which is at most {eps:g} of any cost with {problem.k} centers and no outliers."
            )
        else:
            guarantee = f"{probabilistic_guarantee} {guarantee}."
        bound = (thinned.weight_error, thinned.transport_cost)
        return RingSample(thinned.items, sample.indices, guarantee, bound)

    def _draw_items(self, eps: float, delta: float, min_cost: float | None) -> Sample:
        """Return enough draws for `eps`, or else `items` itself."""
        partition = self.partition_items(self.problem, self.items, self.masses, 1 + eps, self.rng)
        if np.isfinite(partition.radii).all():
            draw_count = ring_sampling.compute_draws_for_eps(
                self.problem, self.items, partition, eps, delta, self.rng, min_cost
            )
            if draw_count < np.bincount(partition.cells).max():
                return ring_sampling.sample_cells(self.items, partition, draw_count, self.rng)
        return Sample(self.items, np.arange(len(self.items)))
