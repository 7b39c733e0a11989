"""A clustering coreset that is updated batch by batch, and can be merged."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pithset.api.base_stream import MAX_COUNT, BaseStream, check_same_traits, has_no_rows
from pithset.coresets.cell_reducer import CellReducer
from pithset.coresets.cells import CELL_METHOD, check_cell_support
from pithset.coresets.item_reducer import ItemPart, ItemReducer
from pithset.coresets.merge_tree import MergeTree
from pithset.coresets.sample_sizes import (
    ITEMS_PER_CENTER,
    build_stream_parameters,
    compute_fit_summary_size,
)
from pithset.coresets.thinning import DEFAULT_MAX_LOCATIONS
from pithset.data import checks
from pithset.data.column_roles import Columns
from pithset.data.geometry import get_crs
from pithset.data.items import Items
from pithset.inputs.dataset import (
    Data,
    Dataset,
    MetricLike,
    check_exact_coordinates,
    read_dataset,
    resolve_metric,
)
from pithset.inputs.problem import (
    FitOptions,
    build_problem,
    check_coreset_objective,
    check_outliers,
)
from pithset.metrics.base import Metric
from pithset.results import serialization
from pithset.results.cell_coreset import CellCoreset, get_certified_moments
from pithset.results.coreset import EMPIRICAL_GUARANTEE, EXACT_GUARANTEE, Coreset, build_coreset
from pithset.results.serialization import Record
from pithset.runtime.errors import InputError
from pithset.runtime.locks import get_lock
from pithset.runtime.threads import use_thread_pool

DEFAULT_METHOD = "stratified"
OUTLIER_ADVICE = "Its coreset does not depend on them, so pass outliers to the fit instead"
STREAM_METHODS = (DEFAULT_METHOD, CELL_METHOD)


class Stream(BaseStream[ItemPart]):
    """A coreset of all batches seen so far, in memory that is logarithmic in their number of rows.

    Parameters
    ----------
    k : int
        The largest number of centers for which the coreset will be used.
    size : int, optional
        The maximum number of items in the coreset; by default ``200 * k``.
    method : {"stratified", "cells"}, default "stratified"
        The construction; see `pithset.coreset`.
    metric, objective, outliers, max_locations, seed, n_jobs
        As in `pithset.coreset`.

    Attributes
    ----------
    count : int
        The number of items seen, including those of weight 0.
    columns : tuple of str or None
        The column names of the first table seen. Later tables are matched to them by name.

    Raises
    ------
    InputError
        If an argument is invalid.

    Notes
    -----
    The error is certified for "cells", and otherwise empirical. Threads may share a stream, and
    reading or saving it does not change it.

    Examples
    --------
    >>> import numpy as np
    >>> import pithset as ps
    >>> stream = ps.Stream(3, size=100)
    >>> for batch in np.random.default_rng(0).normal(size=(5, 1000, 2)):
    ...     stream = stream.update(batch)
    >>> stream.count, len(stream.coreset()) <= 100
    (5000, True)
    """

    def __init__(
        self,
        k: int,
        size: int | None = None,
        *,
        metric: MetricLike = None,
        objective: str = "kmedian",
        method: str = DEFAULT_METHOD,
        outliers: float = 0.0,
        max_locations: int | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(n_jobs)
        self.k = checks.check_center_count(k)
        self.metric = resolve_metric(metric)
        self._infers_metric = metric is None
        self.size = checks.check_integer(ITEMS_PER_CENTER * k if size is None else size, "size")
        self.objective = check_coreset_objective(objective)
        self.outliers = check_outliers(outliers, objective)
        self.method = checks.check_choice(method, "method", STREAM_METHODS)
        if method == CELL_METHOD and self.outliers:
            raise InputError(
                f"method={method!r} does not accept outliers; got {outliers!r}. {OUTLIER_ADVICE}"
            )
        max_locations = DEFAULT_MAX_LOCATIONS if max_locations is None else max_locations
        self.max_locations = checks.check_integer(max_locations, "max_locations")
        rng = checks.create_rng(seed)  # Also validates `seed`.
        self.seed = int(rng.integers(2**63) if seed is None else seed)
        self.columns: Columns | None = None
        # The dimension, and whether the items are certain. The first batch sets them.
        self._form: tuple[int, bool] | None = None
        self._cached_reducer: ItemReducer | None = None
        self._skips_leaf_geometry = False
        if method == CELL_METHOD:
            self._create_reducer((2, True), self.metric)  # Validates the metric and the objective.

    @classmethod
    def _create_for_solving(cls, k: int, **options: Any) -> Self:
        """Return a faster stream for a summary that is only used to find centers."""
        stream = cls(k, compute_fit_summary_size(checks.check_center_count(k)), **options)
        stream._skips_leaf_geometry = True
        return stream

    def update(self, batch: Data, weights: ArrayLike | None = None) -> Self:
        """Add a batch of items. If this raises or is interrupted, no partial batch is added.

        Parameters
        ----------
        batch : array_like, table, Uncertain, Weighted or Coreset
            The items, which the stream neither modifies nor references afterward. All locations of
            an uncertain item must be in one batch.
        weights : array_like, optional
            A non-negative weight for each item.

        Returns
        -------
        Stream
            This stream.

        Raises
        ------
        InputError
            If the batch is invalid, differs from earlier ones in its columns or kind of item, or is
            a `Coreset` that was built for another problem.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.Stream(2).update([[0, 0], [1, 1]]).update([[5, 5]], weights=[3]).count
        3
        """
        if not has_no_rows(batch):
            with get_lock(self):
                if isinstance(batch, Coreset):
                    self._check_coreset(batch)
                self._add_batch(batch, weights)
        return self

    def _check_coreset(self, summary: Coreset) -> None:
        """Raise unless `summary` can replace its data in this stream."""
        metric = self._get_known_metric()
        check_same_traits(
            {"metric": metric and metric.identity},
            {"metric": resolve_metric(summary.metric).identity},
        )
        if (scope := summary._get_scope()) is None:
            return
        scope.check_problem(self.k, self.objective, self.outliers)
        # A projection of a coreset is not a coreset of the projected data.
        check_same_traits(
            {"columns": self.columns and sorted(self.columns)},
            {"columns": summary.columns and sorted(summary.columns)},
        )

    def _add_batch(self, batch: Data, weights: ArrayLike | None) -> None:
        """Validate `batch`, and commit it. The caller holds the lock."""
        metric = self._get_known_metric()
        dataset = read_dataset(batch, weights, metric, self.columns, allow_all_zero=True)
        metric = metric or dataset.metric
        items = dataset.items
        form = (items.dimension, dataset.ids is None)
        if self._form not in (None, form):
            raise InputError(
                f"the batch has {_describe_form(form)}; the stream has {_describe_form(self._form)}"
            )
        reducer = self._part_reducer if self._form else self._create_reducer(form, metric)
        is_exact = not isinstance(batch, Coreset) or batch._is_exact
        rows = np.arange(self.count, self.count + len(items))
        moments = None
        if self.method == CELL_METHOD:
            check_exact_coordinates(batch=batch)
            moments = get_certified_moments(dataset)
        part = ItemPart(
            items, rows, dataset.ids, dataset.masses, is_exact, moments, dataset.has_means
        )
        if not items.has_uniform_weights and not items.weights.all():
            indices = np.flatnonzero(items.weights)
            part = part.take(indices, items.take(indices))
        tree = self._tree
        if len(part.items):
            if reducer.skips_leaf_geometry:
                with use_thread_pool(self.n_jobs):
                    part = reducer.prefilter_part(part)
            # A full leaf is reduced at once. A smaller part is buffered, so it must be a copy.
            if leaf_count := int(reducer.compute_leaf_fraction(part)):
                parts = [
                    chunk if reducer.compute_leaf_fraction(chunk) >= 1 else chunk.copy()
                    for chunk in (part.split_rows(leaf_count) if leaf_count >= 2 else [part])
                ]
            else:
                parts = [part.copy()]
            tree = self._extend_tree(reducer, parts)
        vars(self).update(
            _tree=tree,
            count=self.count + len(items),
            metric=metric,
            _form=form,
            _cached_reducer=reducer,
            columns=self.columns or dataset.columns,
        )

    def coreset(self) -> Coreset:
        """Return a coreset of all items seen so far.

        Returns
        -------
        Coreset
            At most `size` items. Its `indices`, if any, count the items in their order of arrival.

        Raises
        ------
        InputError
            If the stream is empty.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.Stream(2).update([[0, 0], [1, 1]]).coreset().indices.tolist()
        [0, 1]
        """
        return self.compacted()._build_coreset(self.size)

    def _build_coreset(self, size: int) -> Coreset:
        """Reduce a compacted stream to at most `size` items."""
        if isinstance(cell_reducer := self._part_reducer, CellReducer):
            with use_thread_pool(self.n_jobs):
                part = cell_reducer.shrink_part(self._join_levels(), size)
            problem = cell_reducer.problem
            return CellCoreset._from_points(problem, part.items, part.moments, self.columns)
        parameters = build_stream_parameters(size, self.max_locations)
        reducer = replace(self._part_reducer, sampling_parameters=parameters)
        with use_thread_pool(self.n_jobs):
            part = reducer.reduce_part(self._join_levels(), len(self._tree.levels))
        dataset = Dataset(part.items, self.metric, self.columns, part.ids, part.masses)
        guarantee = EXACT_GUARANTEE if part.is_exact else EMPIRICAL_GUARANTEE
        indices = np.arange(len(part.items))
        summary = build_coreset(dataset, reducer.problem, part.items, indices, guarantee)
        return replace(summary, indices=part.rows.copy(), _has_means=part.has_means)

    @property
    def _part_reducer(self) -> ItemReducer:
        if self._cached_reducer is None:
            # An empty stream has no form yet, and reduces nothing, so any valid form will do.
            self._cached_reducer = self._create_reducer(self._form or (2, True), self.metric)
        return self._cached_reducer

    def _get_known_metric(self) -> Metric | None:
        """Return the metric, or None if the first batch has yet to select it."""
        return None if self._infers_metric and self._form is None else self.metric

    def _create_reducer(self, form: tuple[int, bool], metric: Metric) -> ItemReducer:
        dimension, is_certain = form
        starts = None if is_certain else np.zeros(1, np.int64)
        empty_dataset = Dataset(Items(np.empty((0, dimension)), np.empty(0), starts), metric)
        options = FitOptions(self.k, self.objective, outliers=self.outliers)
        problem = build_problem(empty_dataset, options)
        if self.method == CELL_METHOD:
            check_cell_support(problem.objective, empty_dataset.items)
        return (CellReducer if self.method == CELL_METHOD else ItemReducer)(
            problem,
            build_stream_parameters(self.size, self.max_locations),
            self.seed,
            self._skips_leaf_geometry,
        )

    def _get_merge_traits(self) -> dict[str, Any]:
        names = ("k", "size", "objective", "method", "outliers", "max_locations", "columns")
        return {name: getattr(self, name) for name in names} | {
            "metric": self._get_known_metric() and self.metric.identity,
            "the CRS": get_crs(self.columns),
            "the data": self._form and _describe_form(self._form),
        }

    def _adopt_schema(self, other: Self) -> None:
        self.columns = self.columns or other.columns
        self.metric = self._get_known_metric() or other.metric
        self._form = other._form
        self._cached_reducer = None

    def _offset_part(self, part: ItemPart) -> ItemPart:
        return replace(part, rows=part.rows + self.count)

    def _build_record(self) -> Record:
        stream = self.compacted()  # A snapshot, since other threads may update this stream.
        return {
            "kind": "stream",
            "k": stream.k,
            "size": stream.size,
            "objective": stream.objective,
            "method": stream.method,
            "outliers": stream.outliers,
            "max_locations": stream.max_locations,
            "seed": stream.seed,
            "count": stream.count,
            **serialization.encode_columns(stream.columns),
            "form": stream._form,
            "levels": serialization.encode_item_levels(stream._tree.levels),
            "metric": serialization.encode_metric(stream.metric),
        }

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        names = ("k", "size", "objective", "outliers", "max_locations", "seed")
        metric = serialization.parse_metric(record["metric"], metric)
        method = record.get("method", DEFAULT_METHOD)
        stream = cls(**{name: record[name] for name in names}, metric=metric, method=method)
        stream.count = checks.check_integer(record["count"], "count", 0, MAX_COUNT)
        if form := record["form"]:
            dimension = checks.check_integer(form[0], "the dimension", maximum=checks.MAX_DIMENSION)
            stream._form = (dimension, bool(form[1]))
        stream.columns = serialization.parse_columns(record, form and form[0])
        levels = serialization.parse_item_levels(record["levels"], metric, stream._form)
        if method == CELL_METHOD:
            serialization.check_cell_levels(levels)
        stream._tree = MergeTree(levels)
        return stream

    def __repr__(self) -> str:
        return (
            f"Stream({self.objective}, k={self.k}, size={self.size:,}, {self.count:,} items seen)"
        )


def _describe_form(form: tuple[int, bool]) -> str:
    dimension, is_certain = form
    return f"{'certain' if is_certain else 'uncertain'} items of {dimension} columns"
