"""Sampling without replacement, with prescribed inclusion probabilities.

Pivotal sampling (Deville and Tille, 1998) scans the items and selects one from each unit of
probability. The sample is therefore spread evenly over the order of the items.

Where a function takes `starts`, it treats each segment `starts[i]:starts[i + 1]` separately.
"""

import numpy as np

from pithset.data.items import Items
from pithset.runtime.kernels import Array, kernel


def compute_inclusion_probabilities(scores: Array, size: int, starts: Array | None = None) -> Array:
    """Convert `scores`, in place, to min(1, lambda * score) with sum `size` in each segment."""
    _scale_scores(scores, np.array([0, len(scores)]) if starts is None else starts.copy(), size)
    return scores


@kernel
def _scale_scores(scores: Array, starts: Array, size: int) -> None:
    """Divide each segment by a threshold, and cap it at 1.

    The threshold decreases until the number of scores at or above it stops growing.
    """
    for segment in range(len(starts) - 1):
        values = scores[starts[segment] : starts[segment + 1]]
        threshold = np.inf
        previous_count = -1
        while True:
            capped_count = 0
            uncapped_sum = 0.0
            for index in range(len(values)):
                capped_count += values[index] >= threshold
                uncapped_sum += values[index] if values[index] < threshold else 0.0
            if capped_count <= previous_count or capped_count >= size or uncapped_sum == 0:
                break
            threshold = min(threshold, uncapped_sum / (size - capped_count))
            previous_count = capped_count
        for index in range(len(values)):
            values[index] = min(1.0, values[index] / threshold) if values[index] > 0 else 0.0


def draw_pivotal_sample(
    probabilities: Array, size: int, rng: np.random.Generator, starts: Array | None = None
) -> Array:
    """Return the ascending indices drawn. `probabilities` sum to at most `size` in each segment."""
    starts = np.array([0, len(probabilities)]) if starts is None else starts.copy()
    is_selected = np.zeros(len(probabilities), np.bool_)
    uniform_draws = rng.random((min(len(probabilities), size * (len(starts) - 1)) + 1, 2))
    _select_pivotally(probabilities, starts, uniform_draws, is_selected)
    return np.flatnonzero(is_selected)


@kernel
def _select_pivotally(
    probabilities: Array, starts: Array, uniform_draws: Array, is_selected: Array
) -> None:
    """Set `is_selected[i]` with probability `probabilities[i]`; both have shape (n,).

    Each selection consumes one row of `uniform_draws` (m, 2). Between selections, `candidate` is
    the only undecided item before `position`, and `carried` < 1 is its remaining probability.
    """
    draw_index = 0
    for segment in range(len(starts) - 1):
        position, stop = starts[segment], starts[segment + 1]
        candidate = -1
        carried = 0.0
        while position <= stop:
            index = position
            accumulated = carried
            while position < stop:
                if probabilities[position] >= 1:
                    is_selected[position] = True
                elif accumulated + probabilities[position] >= 1:
                    break
                else:
                    accumulated += probabilities[position]
                position += 1
            uniforms = uniform_draws[draw_index % len(uniform_draws)]
            # One of the scanned items, drawn by probability, takes over their total probability.
            remaining = uniforms[0] * accumulated - carried
            while remaining >= 0 and index < position:
                if 0 < probabilities[index] < 1:
                    candidate = index
                    remaining -= probabilities[index]
                index += 1
            if position == stop:
                if accumulated > 0.5:  # The total is an integer, so this is 0 or 1 up to rounding.
                    is_selected[candidate] = True
                    draw_index += 1
                break
            # Select the candidate or the item at `position`. The other carries the excess over 1.
            probability = probabilities[position]
            if uniforms[1] * (2 - accumulated - probability) < 1 - probability:
                is_selected[candidate] = True
                candidate = position
            else:
                is_selected[position] = True
            carried = accumulated + probability - 1
            position += 1
            draw_index += 1


def draw_by_score(scores: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return up to `size` indices and their inclusion probabilities. Overwrites `scores`."""
    probabilities = compute_inclusion_probabilities(scores, size)
    indices = draw_pivotal_sample(probabilities, size, rng)
    return indices, probabilities[indices]


def draw_by_weight(items: Items, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return up to `size` indices drawn by weight, and weights that make the sample unbiased."""
    # With uniform weights, one draw from each of `size` ranges avoids a pass over the items.
    if items.has_uniform_weights and size < len(items):
        edges = np.arange(size + 1) * len(items) // size
        widths = np.diff(edges)
        return edges[:-1] + (rng.random(size) * widths).astype(np.int64), widths * items.weights[0]
    indices, probabilities = draw_by_score(items.weights.copy(), size, rng)
    return indices, items.weights[indices] / probabilities


def subsample_items(items: Items, size: int, rng: np.random.Generator) -> Items:
    """Return `items` if there are at most `size`, and otherwise a sample drawn by weight."""
    return items if len(items) <= size else items.take(*draw_by_weight(items, size, rng))


def draw_independently(
    scores: Array, draw_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw by score with replacement, and return the distinct indices and their multiplicities."""
    cumulative = np.cumsum(scores)
    targets = (1 - rng.random(draw_count)) * cumulative[-1]
    return np.unique(np.searchsorted(cumulative, targets), return_counts=True)
