"""The result of `coreset` with method="cells"."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pithset.coresets import cell_costs
from pithset.coresets.cells import CellMoments, Cells, check_cell_support, compute_distance_error
from pithset.data.column_roles import Columns
from pithset.data.items import Items
from pithset.inputs.dataset import CoresetScope, Dataset, MetricLike, resolve_metric
from pithset.inputs.problem import create_objective
from pithset.metrics.registry import get_name_or_metric
from pithset.metrics.rounding import EPSILON
from pithset.objectives.base import Objective
from pithset.objectives.problem import Problem
from pithset.results import serialization
from pithset.results.coreset import EXACT_GUARANTEE, Coreset
from pithset.results.coreset1d import format_upper_bound
from pithset.results.serialization import Record
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, get_readonly_view
from pithset.runtime.threads import use_thread_pool
from pithset.search.bounds.lower_bound import compute_quick_bound

_ROUNDING_MARGIN = 1 + 16 * EPSILON  # Covers a few operations on non-negative values.


def get_certified_moments(dataset: Dataset) -> CellMoments | None:
    """Return the moments of cells, or None for original points. Raise for any other coreset."""
    moments = dataset.get_moments()
    if dataset.coreset is not None and moments is None:
        raise InputError(
            'method="cells" requires the original data, or a coreset with that method and no '
            "weights; to summarize the coreset itself, pass Weighted(summary.data, summary.weights)"
        )
    return moments


def _compute_bound(summary: CellCoreset) -> tuple[float, float]:
    """Return the error for all centers: a relative one, unless the optimum may be 0."""
    if summary._is_exact:
        return 0.0, 0.0
    objective, cells = summary._get_objective(), summary._get_cells()
    distance_error = compute_distance_error(objective.metric, *cells)
    rounding_error = 2 * cells.moments.weight_error + objective.power * distance_error.relative
    with use_thread_pool(1):
        displacement = cell_costs.bound_displacement(objective, cells)
        if displacement == 0:
            return rounding_error, 0.0
        min_cost = summary._min_cost
        if min_cost is None:
            min_cost = compute_quick_bound(Problem(objective, summary.k), *cells)
    if min_cost > 0 and (ratio := displacement / min_cost) < np.inf:
        relative = ratio + 2 * ratio**0.5 * (objective.power == 2)
        absolute = 0.0
    else:  # For k-means, 2 sqrt(cost * displacement) is at most their sum.
        relative = objective.power - 1
        absolute = objective.power * displacement
    factor = (1 + rounding_error) * _ROUNDING_MARGIN
    return (relative + rounding_error) * factor, absolute * factor


def _describe_bound(summary: CellCoreset) -> str:
    if summary._is_exact:
        return EXACT_GUARANTEE
    relative, absolute = summary.bound
    excess = f" plus {format_upper_bound(absolute)}" if absolute else ""
    return (
        f"Certified: no cost with {summary.k} centers and no outliers is off by more than "
        f"{format_upper_bound(relative)} of itself{excess}; estimate_cost is tighter."
    )


@dataclass(frozen=True, eq=False, repr=False)
class CellCoreset(Coreset):
    """A `Coreset` whose points are the means of cells, which also keep their second moments.

    Its arrays are read-only. `bound` needs a lower bound on the optimum, so it and `guarantee` are
    computed on first use.
    """

    guarantee: Any = field(init=False, default=cached_property(_describe_bound))
    bound: Any = field(init=False, default=cached_property(_compute_bound))
    _moments: CellMoments | None = field(kw_only=True)  # None if the points are the data.
    _min_cost: float | None = field(kw_only=True, default=None)  # Bounds the data's optimum.

    @classmethod
    def _from_points(
        cls, problem: Problem, points: Items, moments: CellMoments | None, columns: Columns | None
    ) -> Self:
        return cls(
            get_readonly_view(np.array(points.locations, np.float64 if moments else None)),
            get_readonly_view(np.array(points.weights)),
            None,
            problem.k,
            get_name_or_metric(problem.objective.metric),
            problem.objective.name,
            columns,
            _outliers=0.0,
            _moments=moments,
        )

    @property
    def _is_exact(self) -> bool:
        return self._moments is None

    def _get_objective(self) -> Objective:
        return create_objective(self._get_dataset(None), self.objective)

    def _get_cells(self) -> Cells:
        locations = np.asarray(self.data)
        moments = self._moments or CellMoments.from_points(resolve_metric(self.metric), locations)
        return Cells(Items(locations.astype(np.float64, copy=False), self.weights), moments)

    def _get_scope(self) -> CoresetScope | None:
        if self._is_exact:
            return None
        return CoresetScope(
            self.k, self.objective, 0.0, None, self.weights, self._moments, has_means=True
        )

    def _get_dataset(self, expected_columns: Columns | None) -> Dataset:
        dataset = super()._get_dataset(expected_columns)
        if dataset.coreset is None or self._moments is None or dataset.columns == self.columns:
            return dataset
        moments = self._moments.select_axes(dataset.metric, self.columns, dataset.columns)
        return replace(dataset, coreset=replace(dataset.coreset, moments=moments))

    def _bound_cost(
        self, objective: Objective, items: Items, centers: Array, cost: float
    ) -> tuple[float, float]:
        cells = self._get_cells()
        return (
            cell_costs.bound_cost_below(objective, cells, centers),
            cell_costs.bound_cost_above(objective, cells, centers),
        )

    def _build_record(self) -> Record:
        return self._encode_points() | {
            "kind": "cells",
            "moments": serialization.encode_moments(self._moments),
            "min_cost": self._min_cost,
        }

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        plain = Coreset._parse_record(record | {"guarantee": "", "bound": None}, metric)
        dataset = plain._get_dataset(None)
        objective = create_objective(dataset, plain.objective)
        check_cell_support(objective, dataset.items)
        if not plain.weights.all():
            raise ValueError(f"cell {plain.weights.argmin()} has weight 0")
        moments = serialization.parse_moments(record["moments"], dataset.items, dataset.metric)
        summary = cls._from_points(
            Problem(objective, plain.k), dataset.items, moments, plain.columns
        )
        min_cost = None if record["min_cost"] is None else float(record["min_cost"])
        if not 0 <= (min_cost or 0) < np.inf:
            raise ValueError(f"min_cost={min_cost} is not a cost")
        levels = plain._get_levels()
        serialization.check_cell_levels(levels)
        return replace(summary, _min_cost=min_cost)._attach_levels(levels)
