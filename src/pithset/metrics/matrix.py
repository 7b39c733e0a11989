"""A table of costs from clients to sites."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import ArrayLike

from pithset.data import frames
from pithset.data.column_roles import format_names
from pithset.data.cost_columns import has_client_column_name
from pithset.data.items import Items
from pithset.data.labels import convert_labels
from pithset.data.point_tables import FrameSchema
from pithset.metrics.base import Region
from pithset.metrics.dense_table import DenseTable
from pithset.metrics.indexed import IndexedMetric
from pithset.metrics.sparse_table import SparseTable
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array


class Matrix(IndexedMetric):
    """A table of costs, with a row for each client and a column for each site.

    Pass it as `data` to cluster all clients, or as `metric` with row indices as `data`. Centers are
    column indices.

    Parameters
    ----------
    costs : array_like, table or SciPy sparse array of shape (clients, sites)
        The non-negative costs, in which NaN or inf means that there is no route. The table may be
        rectangular, asymmetric or memory-mapped. An integer, float32 or float64 array is not
        copied, so do not modify it while it is in use. A rounding error below 0 counts as 0, if
        its magnitude is at most 1e-6 and at most 1e-6 times the largest cost.

        A sparse array is copied and stays sparse. Each stored entry, even a zero, is a cost, and
        an absent entry means that there is no route. Duplicate entries are not summed.

        In a pandas, Polars or Arrow table, the header names the sites. A leading column of text or
        ids, or else the index, names the clients. A null means no route, and durations are seconds.

    Attributes
    ----------
    shape : tuple of int
        The numbers of clients and of sites.
    client_names, site_names : ndarray or None
        The names in a table. `fixed` and `candidates` accept site names.

    Raises
    ------
    InputError
        If `costs` is empty or not two-dimensional, or has a negative cost, a finite one above
        1e120, or duplicate entries that differ.

    Examples
    --------
    >>> import pithset as ps
    >>> result = ps.kmedian(ps.Matrix([[1, 4], [2, 3], [9, 1]]), k=1)
    >>> result.centers.tolist(), result.cost
    ([1], 8.0)

    In this sparse table, only site 0 has a route from both clients.

    >>> from scipy.sparse import coo_array
    >>> routes = coo_array(([0, 5, 1], ([0, 1, 1], [0, 0, 1])))
    >>> result = ps.kmedian(ps.Matrix(routes), k=1)
    >>> result.centers.tolist(), result.cost
    ([0], 5.0)
    """

    name = "matrix"
    location_noun = "row"
    site_noun = "column"
    has_triangle_inequality = False
    locations_are_sites = False

    def __init__(self, costs: ArrayLike) -> None:
        if (frame := frames.wrap_frame(costs)) is not None and frames.is_table(costs):
            costs = self._read_names(costs, frame)
        self._table = SparseTable(costs) if hasattr(costs, "tocoo") else DenseTable(costs)
        self.shape = self._table.shape
        self.is_sparse = self._table.is_sparse

    def _read_names(self, table: Any, frame: Any) -> Any:
        """Store the client and site names of a data frame, and return its columns of costs."""
        self.index = frames.get_index(table)
        sites = table.columns if self.index is not None else frame.columns
        schema = FrameSchema(frame, "costs")
        labels = schema.find_leading_text_columns()
        if not labels and frames.get_column_names(table) and has_client_column_name(schema):
            labels = schema.column_names[:1]
        if labels:
            self.index = convert_labels(frame[labels[0]].to_native())
            self.client_names = self.index
            sites = sites[len(labels) :]
            table = frame[:, len(labels) :].to_native()
        elif self.index is not None and not frames.is_default_index(self.index):
            self.client_names = convert_labels(self.index)
        if list(sites) != list(range(len(sites))):
            self.site_names = convert_labels(sites).astype(str).astype(object)
            if len(set(self.site_names)) < len(sites):
                raise InputError(
                    f"costs has two columns with the same name, among {format_names(sites)}"
                )
        return table

    def __repr__(self) -> str:
        return f"Matrix({self.shape[0]:,} clients x {self.shape[1]:,} sites)"

    def adapt_to(self, data: Any) -> Any:
        # A table with one column holds row indices.
        is_costs = frames.is_table(data) and data.shape[1] == self.shape[1] > 1
        return Matrix(data) if is_costs else data

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        return self._table.compute_distance_matrix(locations, centers)

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        return self._table.find_nearest_centers(items, centers)

    def compute_assigned_distances(self, locations: Array, labels: Array, centers: Array) -> Array:
        return self._table.compute_assigned_distances(locations, labels, centers)

    def estimate_work(self, items: Items, center_count: int) -> float:
        return self._table.estimate_work(items, center_count)

    def split_cost_matrix_rows(self, items: Items, center_count: int) -> list[slice]:
        return self._table.split_cost_matrix_rows(items, center_count)

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        return self._table.find_regions(items, sites, k, depth)

    def assign_sites(self, centers: Array, sites: Array) -> tuple[Array, Array]:
        return self._table.assign_sites(centers, sites)

    def count_routes(self) -> Array | None:
        return self._table.count_routes()

    def _compute_relative_error(self, locations: Array) -> float:
        return self._table._compute_relative_error(locations)

    def _iterate_contents(self) -> Iterator[Array]:
        return self._table._iterate_contents()
