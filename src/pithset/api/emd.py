"""Earth mover's distance between uncertain items."""

from itertools import pairwise
from typing import Any

import numpy as np

from pithset.data.uncertain import Uncertain
from pithset.inputs.dataset import MetricLike, read_dataset
from pithset.runtime.errors import InputError
from pithset.runtime.extras import import_optional
from pithset.runtime.interrupts import apply_interruptibly, check_cancellation
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks, use_thread_pool

MAX_PAIR_COUNT = 100_000_000
_MASS_TOLERANCE = 1e-6  # Relative; allows probabilities that were rounded to float32.
_BLOCK_COST_COUNT = 4_000_000  # The distances that a thread computes at once, to bound memory.
_MIN_FLOW = 1e-14  # A smaller entry of a transport plan is rounding noise.
_RESCALE_RATIO = 1e-3  # Costs this far below the scale approach the solver's tolerance.


def emd(
    a: Uncertain, b: Uncertain, *, metric: MetricLike = None, n_jobs: int | None = None
) -> Array:
    """Compute the earth mover's distance from each item of `a` to each item of `b`.

    That is the minimum total of probability times distance that turns one distribution into the
    other. This function requires the ``emd`` extra.

    Parameters
    ----------
    a, b : Uncertain
        The items, which must all have the same total probability.
    metric : str, callable, Matrix or Graph, optional
        As in `kmedian`. Under a `Matrix`, the locations of `a` are its rows, and those of `b` are
        its columns.
    n_jobs : int, optional
        The number of threads; by default, one per core.

    Returns
    -------
    ndarray of shape (len(a), len(b))
        The distances. One is inf if every transport plan needs a missing route.

    Raises
    ------
    InputError
        If an argument is invalid, the total probabilities differ, or there are more than 10**8
        pairs of items, or of locations in two items.
    ImportError
        If the POT package is not installed.

    Examples
    --------
    >>> import pithset as ps
    >>> a = ps.Uncertain.from_rows(["a", "a"], [0, 10], [0.5, 0.5])
    >>> b = ps.Uncertain.from_rows(["b", "b"], [1, 13], [0.5, 0.5])
    >>> ps.emd(a, b).round(6).tolist()
    [[2.0]]
    """
    if not (isinstance(a, Uncertain) and isinstance(b, Uncertain)):
        raise InputError(
            f"a and b must be Uncertain objects; got {type(a).__name__} and {type(b).__name__}. "
            "See Uncertain.from_rows"
        )
    max_location_pairs = int(np.diff(a.starts).max()) * int(np.diff(b.starts).max())
    if max(len(a) * len(b), max_location_pairs) > MAX_PAIR_COUNT:
        raise InputError(
            f"emd is limited to {MAX_PAIR_COUNT:,} pairs of items, and of their locations; "
            f"got {len(a) * len(b):,} and {max_location_pairs:,}"
        )
    mass = float(a.masses[0])
    for name, items in (("a", a), ("b", b)):
        if len(indices := np.flatnonzero(np.abs(items.masses - mass) > _MASS_TOLERANCE * mass)):
            raise InputError(
                f"emd requires equal total probabilities, but item {a.ids.tolist()[0]!r} of a has "
                f"{mass:g} and item {items.ids.tolist()[indices[0]]!r} of {name} has "
                f"{items.masses[indices[0]]:g}; build them with normalize=True"
            )
    ot = import_optional("ot", "emd")
    with use_thread_pool(n_jobs):
        dataset = read_dataset(a, None, metric)
        targets = dataset.parse_sites(b.flatten().data, "b", b.columns)
        target_starts, demands = b._items.get_segments()
        block_size = max(1, _BLOCK_COST_COUNT // max_location_pairs)

        def compute_row(index: int) -> list[float]:
            item = dataset.items.slice_rows(slice(index, index + 1))
            supply = item.get_segments()[1]
            distances = []
            for block_start in range(0, len(b), block_size):
                starts = target_starts[block_start : block_start + block_size + 1]
                costs = dataset.metric.compute_distance_matrix(
                    item.locations, targets[starts[0] : starts[-1]]
                )
                item_costs = np.hsplit(costs, starts[1:-1] - starts[0])
                distances += [
                    apply_interruptibly(_solve_transport, matrix, supply, demands[start:stop], ot)
                    for matrix, (start, stop) in zip(item_costs, pairwise(starts), strict=True)
                ]
            return distances

        return np.asarray(mass * np.array(map_tasks(compute_row, range(len(a)))))


def _solve_transport(costs: Array, supply: Array, demand: Array, ot: Any) -> float:
    """Return the optimal transport cost for `supply` (m,), `demand` (n,) and `costs` (m, n).

    Both distributions sum to 1. The solver's tolerance is absolute, so the costs are divided by a
    scale, which is lowered until it is close to the largest cost that the plan uses.
    """
    check_cancellation()
    if min(costs.shape) == 1:
        return float(supply @ costs @ demand)
    costs = np.asarray(costs, np.float64)
    scale = costs.max(initial=0.0, where=~np.isinf(costs))
    while True:
        # A cycle of routes up to `scale` costs less than this cap, so capping changes no optimum.
        scaled = np.minimum(costs / (scale or 1.0), 2 * sum(costs.shape))
        plan, log = ot.emd(supply.copy(), demand.copy(), scaled, numItermax=2**31 - 1, log=True)
        if log["result_code"] != 1:
            raise RuntimeError(f"the transport solver failed: {log['warning']}")
        is_used = plan >= _MIN_FLOW
        max_used_cost = costs.max(initial=0.0, where=is_used)
        if not 0 < max_used_cost < _RESCALE_RATIO * scale:
            return float(plan[is_used] @ costs[is_used])
        scale = max_used_cost
