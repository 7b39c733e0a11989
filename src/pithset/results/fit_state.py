"""The fields of a fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pithset.data.column_roles import Columns, deduplicate_names
from pithset.data.labels import LabelColumns
from pithset.inputs.batches import Source
from pithset.inputs.dataset import Dataset
from pithset.inputs.previous import ItemKeys, PreviousFit
from pithset.metrics.base import Metric
from pithset.results.assignment import Assigner, Preview
from pithset.results.fit_options import OptionTexts, SiteOptions
from pithset.results.statistics import ClusterStatistics
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array


@dataclass(frozen=True, eq=False, repr=False)
class FitState:
    """The fields of a `Clustering`, which documents them and adds the methods."""

    centers: Array
    labels: Array
    distances: Array
    service_cost: float
    objective: str
    center_indices: Array | None = None
    ids: Array | None = None
    columns: Columns | None = None
    radius: float = np.inf
    lower_bound: float | None = None
    names: Array | None = None
    capacities: Array | None = None
    is_coreset_cost: bool = False
    opening_cost: float = 0.0
    reassignment_cost: float = 0.0
    max_distance: float | None = None
    service_level: float | None = None
    min_loads: Array | None = None
    snap_distances: Array | None = None
    _demand_loads: Array | None = field(kw_only=True, default=None)
    _ambiguous_names: frozenset[str] = field(kw_only=True, default=frozenset())
    _unit_cost: float = field(kw_only=True, default=1.0)
    _outliers: float = field(kw_only=True, default=0.0)
    _min_outlier_cost: float = field(kw_only=True, default=np.inf)
    _row_column: tuple[str, Array] | None = field(kw_only=True, default=None)
    _label_columns: LabelColumns = field(kw_only=True, default=())
    _metric: Metric = field(kw_only=True)
    _statistics: ClusterStatistics = field(kw_only=True)
    _spans: ClusterStatistics | None = field(kw_only=True, default=None)
    _preview: Preview | None = field(kw_only=True, default=None)
    # The remaining fields serve `write_report`. The arrays have one value per item.
    _weights: Array | None = field(kw_only=True, default=None)  # None if all are 1.
    _masses: Array | None = field(kw_only=True, default=None)  # None for certain items.
    _demands: Array | None = field(kw_only=True, default=None)
    _options: OptionTexts = field(kw_only=True, default=())
    _data: Dataset | Source | None = field(kw_only=True, default=None)
    _site_options: SiteOptions | None = field(kw_only=True, default=None)

    @property
    def cost(self) -> float:
        """The sum of `service_cost`, `opening_cost` and `reassignment_cost`."""
        return self.service_cost + self.opening_cost + self.reassignment_cost

    @property
    def metric(self) -> str:
        """The name of the metric."""
        return self._metric.name

    @property
    def center_names(self) -> Array | None:
        """The name of each center, or None unless a `Matrix`, `candidates` or `fixed` has names."""
        return self.names

    @property
    def counts(self) -> Array:
        """The number of items that each center serves."""
        return self._statistics.counts[:-1]

    @property
    def loads(self) -> Array:
        """The total demand, by default the weight, of each center's items, in expectation."""
        if self._demand_loads is not None:
            return self._demand_loads.copy()
        return self._statistics.loads[:-1]

    @property
    def unserved_count(self) -> int:
        """The number of items that have label -1."""
        return int(self._statistics.counts[-1])

    @property
    def unserved_weight(self) -> float:
        """The total weight of the outliers."""
        return float(self._statistics.loads[-1])

    def _get_axis_names(self, dimension: int) -> Columns:
        return self.columns or self._metric.get_axis_names(dimension)

    def _create_assigner(self, outliers: float) -> Assigner:
        return Assigner(
            self._metric,
            self.objective,
            self.centers.reshape(len(self.centers), -1),
            outliers,
            self.columns,
            self.radius,
            self._min_outlier_cost,
        )


def read_previous_fit(fit: Any, name: str = "previous") -> PreviousFit:
    """Validate the argument `name`, which is a fit to start from. Lazy labels are omitted."""
    if not isinstance(fit, FitState) or fit._spans is not None:
        raise InputError(
            f"{name} must be a Clustering of points or sites; got {type(fit).__name__}"
        )
    labels, ids = fit.labels, fit.ids
    if not isinstance(labels, np.ndarray):
        labels, ids = np.empty(0, np.int32), None
    keys = ItemKeys.from_labels(len(labels), ids, fit._row_column, fit._label_columns)
    return PreviousFit(
        fit.centers, fit.names, fit.columns, labels, fit.distances, keys, fit._ambiguous_names
    )


def build_column_dict(*columns: tuple[str, Array]) -> dict[str, Array]:
    """Return the columns as a dict, renaming any whose name is already taken."""
    names, arrays = zip(*columns, strict=True)
    return dict(zip(deduplicate_names(names), arrays, strict=True))
