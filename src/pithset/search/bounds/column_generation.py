"""A Lagrangian lower bound in linear memory, by column generation.

Each round prices all sites, which certifies the current multipliers and yields sites of high gain.
Those join a small working set, over which `ProximalDual` then improves the multipliers.
"""

import numpy as np

from pithset.metrics.rounding import EPSILON, MIN_NORMAL
from pithset.runtime.kernels import Array
from pithset.search.bounds.parameters import GENERATION, GenerationSchedule
from pithset.search.bounds.proximal_dual import ProximalDual
from pithset.search.bounds.site_pricing import PricedSites, Pricer

_TERM_ROUNDING_COUNT = 16  # The roundings in one item's term of a gain.


def generate_columns(
    dual: ProximalDual, pricer: Pricer, schedule: GenerationSchedule, rng: np.random.Generator
) -> float:
    """Improve `dual`, and return the best certified bound.

    If it has a `center_cost`, the bound is for any number of free centers, with that cost for each.
    """
    center_cost = dual.center_cost
    fixed_count = dual.problem.fixed_count
    free_count = dual.problem.k - fixed_count
    cost = dual.solution.cost
    bounds = [0.0]
    free_k_bound = 0.0
    loss = schedule.initial_loss
    accuracy = schedule.tolerance
    # Lifted multipliers suit their working set already, and only need to be fitted to the items.
    step_work = np.inf if len(dual.sites) > dual.problem.k else 0.0
    priced = PricedSites(dual.sites[:0], np.zeros(0), 0.0)
    gains = _compute_gains(dual, pricer)
    level = 0.0
    for round_count in range(1, GENERATION.max_rounds + 1):
        if step_work:
            gains = _update_sites(dual, gains, priced, level, rng)
            gains = _take_steps(dual, pricer, gains, loss, step_work)
        start_work = pricer.work
        fixed_gain = gains[:fixed_count].sum()
        if free_count:
            level = float(gains[fixed_count:] @ dual.fractions[fixed_count:]) / free_count
            level = center_cost or level
            tolerance = max(accuracy, GENERATION.tolerance_fraction * loss)
            priced = pricer.search_sites(free_count, level, tolerance * cost / free_count)
        step_work = 1 + GENERATION.step_work_fraction * (pricer.work - start_work)
        bounds.append(max(bounds[-1], _certify_bound(dual, fixed_gain + priced.max_total_gain)))
        if center_cost is not None:
            max_gain = priced.max_total_gain / free_count
            free_k_bound = max(
                free_k_bound, _certify_free_k(dual, fixed_gain, max_gain, center_cost)
            )
        gap = 1 - bounds[-1] / cost
        excess = free_count * (priced.gains.max(initial=level) - level) / cost
        loss = min(gap, float(np.clip(excess, *np.multiply(loss, GENERATION.loss_decay))))
        accuracy = max(schedule.tolerance, GENERATION.gap_fraction * gap)
        progress = (bounds[-1] - bounds[max(0, round_count - GENERATION.stall_rounds)]) / cost
        is_stalled = max(progress, loss / GENERATION.stall_loss_ratio) < accuracy
        is_exhausted = dual.work + pricer.work > schedule.work_budget
        if gap <= schedule.target_gap or (
            round_count >= schedule.min_rounds and (is_stalled or is_exhausted)
        ):
            break
    return bounds[-1] if center_cost is None else free_k_bound


def _compute_gains(dual: ProximalDual, pricer: Pricer) -> Array:
    """Pass the multipliers to `pricer`, and return the gains of the working set."""
    pricer.set_multipliers(dual.get_feasible_multipliers())
    return pricer.compute_gains(dual.sites)


def _take_steps(
    dual: ProximalDual, pricer: Pricer, gains: Array, loss: float, work_budget: float
) -> Array:
    """Take at least one proximal step, and return the new gains of the working set."""
    max_work = dual.work + pricer.work + work_budget
    for _ in range(GENERATION.max_steps):
        dual.take_step(gains, float(np.clip(loss, *GENERATION.smoothing_range)))
        gains = _compute_gains(dual, pricer)
        if dual.work + pricer.work > max_work:
            break
    return gains


def _certify_bound(dual: ProximalDual, total_gain: float) -> float:
    """Return the bound of `dual`, given that no choice of centers gains more than `total_gain`."""
    problem, items = dual.problem, dual.items
    total = dual.get_feasible_multipliers().sum()
    if problem.outliers:
        total_gain += problem.outliers * items.weights.sum() * dual.outlier_threshold
    return float(total - total_gain - _compute_rounding_error(dual, total_gain))


def _compute_rounding_error(dual: ProximalDual, gain: float) -> float:
    """Bound the error of the sum of the multipliers, less a `gain` of at most k centers."""
    # Besides the sums, each term of a gain has an error relative to its multiplier, or underflows.
    item_count, term_count = len(dual.items), _TERM_ROUNDING_COUNT * (1 + dual.problem.k)
    magnitude = dual.get_feasible_multipliers().sum() + gain
    return float(
        (item_count + term_count) * EPSILON * magnitude + item_count * term_count * MIN_NORMAL
    )


def _certify_free_k(
    dual: ProximalDual, fixed_gain: float, max_gain: float, center_cost: float
) -> float:
    """Return a bound for any number of centers that each gain at most `max_gain`.

    With j such centers, the total is at least max(base - j * max_gain, 0) + j * center_cost. That
    is convex in j, so its minimum is at the least j, or where the first term reaches 0.
    """
    base = _certify_bound(dual, fixed_gain)
    max_gain += _compute_rounding_error(dual, max_gain)
    min_count = 0 if dual.problem.fixed_count else 1
    counts = np.array([min_count, max(min_count, base / max_gain)])
    totals = np.maximum(base - counts * max_gain, 0) + counts * center_cost
    return float(totals.min() - _compute_rounding_error(dual, totals.min()))


def _update_sites(
    dual: ProximalDual, gains: Array, priced: PricedSites, level: float, rng: np.random.Generator
) -> Array:
    """Exchange the least useful sites for some of `priced`, and return the new sites' gains."""
    k = dual.problem.k
    scale = np.clip(
        GENERATION.max_full_item_count / len(dual.items), GENERATION.min_count_fraction, 1
    )
    # A draw by the excess gain spreads the new sites, where the best ones would be neighbors.
    candidates = np.flatnonzero(priced.gains > level)
    keys = np.log(priced.gains[candidates] - level) + rng.gumbel(size=len(candidates))
    keys[np.argsort(-priced.gains[candidates], kind="stable")[:k]] = np.inf
    added = candidates[np.argsort(-keys, kind="stable")]
    added = added[: int(scale * GENERATION.added_count.compute_size(k))]
    fixed_count = dual.problem.fixed_count
    ranked = fixed_count + np.lexsort([-gains[fixed_count:], -dual.fractions[fixed_count:]])
    kept = np.append(np.arange(fixed_count), ranked)
    kept = kept[: int(scale * GENERATION.kept_count.compute_size(k))]
    dual.replace_sites(kept, priced.sites[added])
    return np.append(gains[kept], priced.gains[added])
