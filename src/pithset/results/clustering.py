"""The result of a fit, and the assignment of further data to its centers."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pithset import plotting
from pithset.data.column_roles import normalize_name
from pithset.inputs.batches import Source
from pithset.inputs.dataset import Data, MetricLike
from pithset.inputs.problem import create_objective
from pithset.inputs.sources import create_source
from pithset.metrics.indexed import IndexedMetric
from pithset.results import source_passes
from pithset.results.comparison import Comparison, compare_fits
from pithset.results.fit_record import encode_fit, parse_fit_fields
from pithset.results.fit_state import FitState, build_column_dict
from pithset.results.fit_updates import assign_source, get_item_fields
from pithset.results.serialization import Record, Saveable
from pithset.runtime.aliases import Axes, Table
from pithset.runtime.kernels import Array
from pithset.runtime.threads import use_thread_pool
from pithset.storage.atomic import PathLike


class Clustering(FitState, Saveable):
    """The centers of a fit, and the assignment of the data to them.

    The clustering functions and `load` create instances.

    Attributes
    ----------
    centers : ndarray of shape (k, d) or (k,)
        Coordinates or, for the clients of a `Matrix` or the vertices of a `Graph`, site indices.
    labels : ndarray of shape (n,)
        Each item's index in `centers`, or -1 for an outlier. For Dask input, `labels`, `distances`
        and `ids` are lazy, and are not saved.
    distances : ndarray of shape (n,)
        Each item's distance to its center; for an uncertain item, the sum of probability times
        distance. For an outlier, the nearest center is used.
    snap_distances : ndarray of shape (n,) or None
        For points under a `Graph`, the distance from each item to its vertex. `distances` includes
        it, unless the item is at its center.
    service_cost : float
        The value of the objective on the items that are served, times any `unit_cost`.
    opening_cost, reassignment_cost : float
        The totals of the options of these names, or 0. `cost` is the sum of all three.
    max_distance, service_level : float or None
        The option `max_distance`, and the fraction of the weight that is served within it.
    objective : str
        "kmedian" (also for `kmedoids`), "kmeans", "kcenter" or "klines".
    center_indices : ndarray of shape (k,) or None
        Each center's index among the candidate sites, or -1 for a fixed center that is not one.
        None for free centers.
    ids : ndarray of shape (n,) or None
        The ids of uncertain items.
    columns : tuple of str or None
        The names of the coordinates, if the data had any.
    radius : float
        The maximum cost per unit of weight of a served item if outliers were allowed, and otherwise
        inf. For k-means, it is a squared distance.
    lower_bound : float or None
        A certified lower bound on the optimum. Of the clustering functions, only `kcenter` sets it.
    names : ndarray of shape (k,) or None
        The same as `center_names`.
    capacities, min_loads : ndarray of shape (k,) or None
        The maximum and the minimum load of each center.
    is_coreset_cost : bool
        Whether the data were an inexact `Coreset`, so that `cost` only estimates the original cost.

    Examples
    --------
    >>> import pithset as ps
    >>> fit = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
    >>> fit.labels.tolist(), fit.distances.tolist(), fit.cost
    ([0, 0, 1], [0.0, 1.0, 1.0], 2.0)
    """

    def predict(self, data: Data, *, n_jobs: int | None = None) -> Array:
        """Label each new item with its nearest center.

        Load limits do not apply; `assign` respects them. For k-center, the labels of uncertain
        items are chosen jointly, to minimize the expected maximum distance.

        Parameters
        ----------
        data : any form of data that `kmedian` accepts
            The items. The columns of a table are matched to `columns` by name.
        n_jobs : int, optional
            The number of threads; by default, one per core.

        Returns
        -------
        ndarray of shape (n,)
            Indices in `centers`, or -1 where the cost exceeds `radius`. Lazy for Dask input.

        Raises
        ------
        InputError
            If `data` is invalid or does not match the fit.
        UnreachableError
            If an item has no route to any center, and the fit allowed no outliers.

        Examples
        --------
        >>> import pithset as ps
        >>> fit = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
        >>> fit.predict([8, 2]).tolist()
        [1, 0]
        """
        source = self._create_source(data)
        assigner = self._create_assigner(0.0)
        if source.should_stream(source_passes.find_joint_cost(source, assigner.objective)):
            lazy_columns = source.label_lazily(assigner.label_batch, ())
            assert lazy_columns is not None
            return lazy_columns[0]
        with use_thread_pool(n_jobs):
            return assigner.assign_items(assigner.read_batch(source.load_batch())).labels

    def assign(
        self,
        data: Data,
        *,
        weights: ArrayLike | None = None,
        demand: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Assign other data to these centers.

        Items whose cost exceeds `radius` are outliers. If the fit had outliers within `radius`, as
        with tied distances, then such items are outliers too, up to its `outliers` fraction.
        With `capacities` or `min_loads`, the loads stay within them, and up to that fraction is
        left unserved. `max_distance` is not enforced: `service_level` reports what is achieved.

        Parameters
        ----------
        data : any form of data that `kmedian` accepts
            The items. The columns of a table are matched to `columns` by name.
        weights : array_like of shape (n,), optional
            A non-negative weight for each item.
        demand : float or array_like of shape (n,), optional
            As in `kmedian`. It is required if the fit had `demand` and load limits.
        n_jobs : int, optional
            The number of threads; by default, one per core.

        Returns
        -------
        Clustering
            A new result with the same centers, and the labels, distances and cost of `data`.

        Raises
        ------
        InputError
            If `data` is invalid or does not match the fit, or is a Dask collection and the fit has
            load limits.
        CapacityError
            If no assignment within `capacities` and `min_loads` was found.
        UnreachableError
            If an item that must be served has no route to any center.

        Examples
        --------
        >>> import pithset as ps
        >>> fit = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
        >>> fit.assign([2, 7], weights=[1, 10]).cost
        32.0
        """
        with use_thread_pool(n_jobs):
            return assign_source(self, self._create_source(data, weights), demand=demand)

    def compute_distances(self, data: Data, *, n_jobs: int | None = None) -> Array:
        """Compute the distance from each item to each center.

        Parameters
        ----------
        data : any form of data that `kmedian` accepts, except a Dask collection
            The items. The columns of a table are matched to `columns` by name.
        n_jobs : int, optional
            The number of threads; by default, one per core.

        Returns
        -------
        ndarray of shape (n, k)
            The distances. For an uncertain item, they are expectations given that it exists.

        Raises
        ------
        InputError
            If `data` is invalid, lazy, or does not match the fit.

        Examples
        --------
        >>> import pithset as ps
        >>> fit = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
        >>> fit.compute_distances([3]).tolist()
        [[3.0, 7.0]]
        """
        source = self._create_source(data)
        source.should_stream("compute_distances")  # Raises for Dask input.
        assigner = self._create_assigner(0.0)
        with use_thread_pool(n_jobs):
            dataset = assigner.read_batch(source.load_batch())
            objective = create_objective(dataset, assigner.objective)
            return objective.compute_distance_matrix(dataset.items, assigner.parse_centers(dataset))

    def compare_to(self, previous: Clustering) -> Comparison:
        """List the kept, closed and opened centers, and the reassigned items.

        Parameters
        ----------
        previous : Clustering
            An earlier fit. Items match by id, name or index, else by position. Centers match by
            name, else by location.

        Returns
        -------
        Comparison
            The changes from `previous` to this fit.

        Raises
        ------
        InputError
            If the centers or the items cannot be matched, or either fit is streamed or has lines.

        Examples
        --------
        >>> import pithset as ps
        >>> previous = ps.kmedian([0, 4, 9], 2, fixed=[0, 10])
        >>> ps.kmedian([0, 4, 9], 2, fixed=[0, 7]).compare_to(previous).reassigned.tolist()
        [1, 2]
        """
        return compare_fits(self, previous)

    def to_dict(self) -> dict[str, Array]:
        """Return the columns of `to_table` as NumPy arrays.

        Returns
        -------
        dict of str to ndarray
            One array of length k per column.

        Examples
        --------
        >>> import pithset as ps
        >>> fit = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
        >>> fit.to_dict()["count"].tolist()
        [2, 1]
        """
        unit = self._metric.unit and f"_{self._metric.unit}"
        return build_column_dict(
            ("center", np.arange(len(self.centers))),
            *([] if self.names is None else [("name", self.names)]),
            *self._get_center_columns(),
            ("load", self.loads),
            ("count", self.counts),
            (f"mean_distance{unit}", self._statistics.means[:-1]),
            (f"max_distance{unit}", np.maximum(self._statistics.ranges[:-1, 1], 0)),
        )

    def to_table(self) -> Table:
        """Return a table with one row per center.

        Returns
        -------
        pyarrow.Table
            Each center's index, its name if any, its coordinates or site, its load and item count,
            and the weighted mean and the maximum of its items' distances. For an uncertain item,
            these use the expected distance given that it exists.

        Examples
        --------
        >>> import pithset as ps
        >>> fit = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
        >>> fit.to_table()["load"].to_pylist()
        [2.0, 1.0]
        """
        import pyarrow as pa

        return pa.table(self.to_dict())

    def labels_table(self) -> Table:
        """Return a table with one row per item. Lazy labels are computed.

        Returns
        -------
        pyarrow.Table
            Each item's ``id`` or ``row``, any index, id or name of the input table, its ``label``,
            its center's ``name`` if any, and its ``distance`` and any ``snap_distance``. If the
            input has a column ``name``, that of the center is ``center_name``.
            For a fit on a `Coreset`, ``row`` is the row of the original data, and
            ``coreset_row`` replaces it if that is unknown.

        Examples
        --------
        >>> import pithset as ps
        >>> fit = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
        >>> fit.labels_table().to_pydict()
        {'row': [0, 1, 2], 'label': [0, 0, 1], 'distance': [0.0, 1.0, 1.0]}
        """
        import pyarrow as pa

        from pithset.data.arrow_columns import convert_to_text

        labels = np.asarray(self.labels)  # Lazy labels may have no length until they are computed.
        rows = self._row_column or ("row", np.arange(len(labels)))
        columns = [rows if self.ids is None else ("id", np.asarray(self.ids)), ("label", labels)]
        if self.names is not None:
            is_taken = "name" in (normalize_name(name) for name, _ in self._label_columns)
            columns.append(
                ("center_name" if is_taken else "name", np.array([*self.names, None])[labels])
            )
        columns.append(("distance", np.asarray(self.distances)))
        if self.snap_distances is not None:
            columns.append(("snap_distance", self.snap_distances))
        input_columns = [(name, convert_to_text(cells)) for name, cells in self._label_columns]
        # The input's columns come second, but are the ones to be renamed if a name is taken.
        table = pa.table(build_column_dict(*columns, *input_columns))
        return table.select([0, *range(len(columns), table.num_columns), *range(1, len(columns))])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot a sample of the data, colored by cluster, and the centers, sized by load.

        A fit that was loaded or unpickled has no sample. Under a `Matrix` or `Graph`, which have no
        coordinates, the plot shows the load of each center.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Raises
        ------
        ImportError
            If Matplotlib, the ``plot`` extra, is not installed.

        Examples
        --------
        >>> import pithset as ps
        >>> ax = ps.kmedian([[0, 0], [1, 0], [9, 9]], 2).plot()
        """
        if self.centers.ndim == 1:
            names = self.centers if self.names is None else self.names
            return plotting.plot_loads(ax, names, self.loads)
        return plotting.plot_centers(
            ax, self.centers, self.loads, self._preview, self.columns, self._metric.is_geographic
        )

    def write_report(
        self,
        path: PathLike,
        baseline: Any = None,
        *,
        data: Data | None = None,
        lower_bound: float | None = None,
        title: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        """Write a report: one self-contained web page, or an Excel workbook.

        Parameters
        ----------
        path : str or path-like
            The file to replace atomically. It must end in ``.html`` or ``.xlsx``.
        baseline : Clustering, table or array_like, optional
            The current state, against which the report shows the saving and the changes. It is a
            fit, the current sites in any form that `fixed` accepts, or a table of each client's
            current site. Its cost is computed with the items and the prices of this fit.
        data : any form of data that `kmedian` accepts, optional
            The items of this fit, without their weights. Pass them if the fit was loaded or has
            more than 10 million coordinates, to draw them and to evaluate `baseline`.
        lower_bound : float, optional
            The result of `pithset.lower_bound` for the same problem, which gives the proved gap.
            By default, it is the attribute `lower_bound`.
        title : str, optional
            The heading of the report.
        n_jobs : int, optional
            The number of threads; by default, one per core.

        Raises
        ------
        InputError
            If `path` has another suffix, `data` are not those of the fit, `lower_bound` exceeds
            `cost`, or `baseline` does not match the fit. A fit of lines accepts no `baseline`.
        UnreachableError
            If an item has no route to the sites of `baseline`.
        OSError
            If the file cannot be written.

        Examples
        --------
        >>> import pithset as ps
        >>> fit = ps.kmedian([[0, 0], [1, 0], [9, 9]], 2)
        >>> fit.write_report("plan.html", baseline=[[0, 0], [5, 5]])
        """
        from pithset.results.report import writer

        source = None if data is None else self._create_source(data)
        bounds = writer.read_cost_bounds(self, lower_bound)
        with use_thread_pool(n_jobs):
            writer.write_report(self, path, baseline, source, bounds, title)

    def __repr__(self) -> str:
        details = " on the coreset" if self.is_coreset_cost else ""
        if self.opening_cost or self.reassignment_cost:
            names = ("service_cost", "opening_cost", "reassignment_cost")
            details += "".join(f", {x}={getattr(self, x):.6g}" for x in names if getattr(self, x))
        if self.service_level is not None:
            details += f", service_level={self.service_level:.6g}"
        if self.unserved_weight:
            details += f", unserved_weight={self.unserved_weight:.6g}"
        return (
            f"{type(self).__name__}({self.objective}, k={len(self.centers)}, "
            f"{self._statistics.counts.sum():,} items, "
            f"metric={self.metric}, cost={self.cost:.6g}{details})"
        )

    def __getstate__(self) -> dict[str, Any]:
        # These fields hold rows of the data, which a pickle must not disclose.
        return vars(self) | {"_preview": None, "_data": None, "_site_options": None}

    def _create_source(self, data: Any, weights: Any = None) -> Source:
        if isinstance(self._metric, IndexedMetric) and not isinstance(data, IndexedMetric):
            data = self._metric.adapt_to(data)
        return create_source(data, weights)

    def _get_center_columns(self) -> list[tuple[str, Array]]:
        if self.centers.ndim == 1:
            return [("site", self.centers)] if self.names is None else []
        return list(zip(self._get_axis_names(self.centers.shape[1]), self.centers.T, strict=True))

    def _build_record(self) -> Record:
        has_labels = isinstance(self.labels, np.ndarray)  # Lazy labels are not stored.
        return encode_fit(self if has_labels else replace(self, **get_item_fields(None, None)))

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        return cls(**parse_fit_fields(record, metric, has_spans=False))
