"""The changes from one fit to another."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pithset import plotting
from pithset.data.groups import find_rows
from pithset.data.labels import convert_labels, find_labels
from pithset.inputs.dataset import MetricLike
from pithset.inputs.sites import NamedSites
from pithset.objectives.sites import find_site_indices
from pithset.results.fit_state import FitState, build_column_dict, read_previous_fit
from pithset.results.serialization import Record, Saveable, parse_array
from pithset.runtime.aliases import Axes, Table
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

type _Columns = dict[str, Array]

_LABEL_FIELDS = ("kept", "closed", "opened", "reassigned")
_CENTER_DTYPES = {
    "status": object,
    "label": np.int64,
    "previous_label": np.int64,
    "load": float,
    "previous_load": float,
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Saveable):
    """The changes from a previous fit to a new one, as returned by `Clustering.compare_to`.

    A center is identified by its name, or else by its site or its exact coordinates, so an unnamed
    one that moved counts as closed and as opened.

    Attributes
    ----------
    kept, opened : ndarray
        The new fit's labels of the centers that the previous fit had, and of the others.
    closed : ndarray
        The previous fit's labels of the centers that the new fit lacks.
    reassigned : ndarray
        The new fit's rows of the items that both fits serve, but from different locations.

    Examples
    --------
    >>> import pithset as ps
    >>> previous = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
    >>> ps.kmedian([0, 1, 9], 2, fixed=[0, 8]).compare_to(previous)
    Comparison(centers: 1 kept, 1 closed, 1 opened; items: 1 reassigned)
    """

    kept: Array
    closed: Array
    opened: Array
    reassigned: Array
    _center_columns: _Columns = field(kw_only=True)
    _item_columns: _Columns = field(kw_only=True)

    def to_table(self) -> Table:
        """Return a table with one row per center of either fit.

        Returns
        -------
        pyarrow.Table
            Each center's ``status``, its ``label`` and ``previous_label`` (-1 where it is absent),
            its ``load`` and ``previous_load``, its name if any, and its coordinates or site.

        Examples
        --------
        >>> import pithset as ps
        >>> previous = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
        >>> changes = ps.kmedian([0, 1, 9], 2, fixed=[0, 8]).compare_to(previous)
        >>> changes.to_table()["status"].to_pylist()
        ['kept', 'opened', 'closed']
        """
        import pyarrow as pa

        return pa.table(self._center_columns)

    def items_table(self) -> Table:
        """Return a table with one row per reassigned item.

        Returns
        -------
        pyarrow.Table
            Each item's ``row`` in the new fit, its ids or names, and its label, distance and center
            name in both fits.

        Examples
        --------
        >>> import pithset as ps
        >>> previous = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
        >>> changes = ps.kmedian([0, 1, 9], 2, fixed=[0, 8]).compare_to(previous)
        >>> changes.items_table()["row"].to_pylist()
        [2]
        """
        import pyarrow as pa

        return pa.table(self._item_columns)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot each center's load in both fits, for the centers whose loads changed most.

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
        >>> previous = ps.kmedian([0, 1, 9], 2, fixed=[0, 10])
        >>> ax = ps.kmedian([0, 1, 9], 2, fixed=[0, 8]).compare_to(previous).plot()
        """
        columns = self._center_columns
        labels = np.where(columns["label"] < 0, columns["previous_label"], columns["label"])
        pairs = zip(columns.get("name", labels), columns["status"], strict=True)
        names = np.array([f"{name} ({status})" for name, status in pairs])
        return plotting.plot_load_changes(ax, names, columns["previous_load"], columns["load"])

    def __repr__(self) -> str:
        return (
            f"Comparison(centers: {len(self.kept):,} kept, {len(self.closed):,} closed, "
            f"{len(self.opened):,} opened; items: {len(self.reassigned):,} reassigned)"
        )

    def _build_record(self) -> Record:
        return {
            "kind": "comparison",
            **{name: getattr(self, name) for name in _LABEL_FIELDS},
            "center_columns": list(self._center_columns.items()),
            "item_columns": list(self._item_columns.items()),
        }

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        kept, closed, opened, reassigned = (
            parse_array(record[name], (len(record[name]),), np.int64) for name in _LABEL_FIELDS
        )
        center_count = len(kept) + len(closed) + len(opened)
        centers, items = (
            {str(name): parse_array(cells, (count,)) for name, cells in record[key]}
            for key, count in (("center_columns", center_count), ("item_columns", len(reassigned)))
        )
        for name, dtype in _CENTER_DTYPES.items():
            parse_array(centers[name], (center_count,), dtype)
        return cls(kept, closed, opened, reassigned, _center_columns=centers, _item_columns=items)


def compare_fits(fit: FitState, previous: Any, previous_rows: Array | None = None) -> Comparison:
    """Return the changes from `previous` to `fit`.

    `previous_rows` has each item's row in `previous`. By default, the items' keys determine it.
    """
    current, earlier = read_previous_fit(fit, "the fit"), read_previous_fit(previous)
    if previous_rows is None:
        if len(current.labels) == 0 or len(earlier.labels) == 0:
            raise InputError(
                "compare_to requires the labels of both fits, which a streamed fit lacks"
            )
        previous_rows = current.keys.find_previous_rows(earlier.keys)
        current.keys.check_overlap(earlier.keys, previous_rows)
    centers, original_centers = _get_comparable_centers(fit, previous)
    previous_centers = original_centers
    if fit.centers.ndim == 2:
        sites = NamedSites(fit.names, centers, fit._ambiguous_names)
        previous_centers = earlier.relocate_named_centers(original_centers, sites)
    previous_labels = find_site_indices(centers, previous_centers)
    # A location may have more centers than before. The further ones are new.
    first_slots = np.unique(previous_labels, return_index=True)[1]
    previous_labels[np.setdiff1d(np.arange(len(centers)), first_slots)] = -1
    closed = np.setdiff1d(np.arange(len(previous_centers)), previous_labels)

    rows = np.flatnonzero((previous_rows >= 0) & (fit.labels >= 0))
    rows = rows[previous.labels[previous_rows[rows]] >= 0]
    locations = find_rows(centers, previous_centers)[fit.labels[rows]]
    previous_locations = find_rows(previous_centers, previous_centers)
    is_reassigned = locations != previous_locations[previous.labels[previous_rows[rows]]]
    reassigned, kept_rows = rows[is_reassigned], rows[~is_reassigned]
    has_moved = (previous_centers != original_centers).any(axis=1)
    kept_rows = kept_rows[~has_moved[previous.labels[previous_rows[kept_rows]]]]
    earlier.check_positions(current.keys, kept_rows, fit.distances[kept_rows])

    item_columns = [("row", reassigned)]
    item_columns += [
        (key, convert_labels(cells)[reassigned]) for key, cells in current.keys.columns
    ]
    for prefix, source, indices in (
        ("previous_", previous, previous_rows[reassigned]),
        ("", fit, reassigned),
    ):
        labels = source.labels[indices]
        item_columns += [
            (f"{prefix}label", labels),
            (f"{prefix}distance", source.distances[indices]),
        ]
        if source.names is not None:
            item_columns.append((f"{prefix}center_name", source.names[labels]))
    coordinates = np.concatenate([centers, original_centers[closed]])
    return Comparison(
        np.flatnonzero(previous_labels >= 0),
        closed,
        np.flatnonzero(previous_labels < 0),
        reassigned,
        _center_columns=_build_center_columns(fit, previous, previous_labels, closed, coordinates),
        _item_columns=build_column_dict(*item_columns),
    )


def _get_comparable_centers(fit: FitState, previous: FitState) -> tuple[Array, Array]:
    """Return the centers of both fits as rows that are equal where their locations are."""
    if fit.centers.shape[1:] != previous.centers.shape[1:]:
        raise InputError(
            f"previous has centers of shape {previous.centers.shape}, which cannot be compared "
            f"with those of shape {fit.centers.shape}"
        )
    if fit.centers.ndim == 2:
        if fit.columns and previous.columns and sorted(fit.columns) == sorted(previous.columns):
            return fit.centers, previous.centers[:, list(map(previous.columns.index, fit.columns))]
        return fit.centers, previous.centers
    if fit.names is None or previous.names is None:
        return fit.centers[:, None], previous.centers[:, None]
    names = np.concatenate([fit.names, previous.names])
    codes = find_labels(names, names)[:, None]
    return codes[: len(fit.names)], codes[len(fit.names) :]


def _build_center_columns(
    fit: FitState, previous: FitState, previous_labels: Array, closed: Array, coordinates: Array
) -> _Columns:
    """Return the rows of the centers of `fit`, followed by those of the `closed` centers."""
    labels = np.append(np.arange(len(fit.centers)), np.full(len(closed), -1))
    previous_labels = np.append(previous_labels, closed)
    statuses = np.select([labels < 0, previous_labels < 0], ["closed", "opened"], "kept")
    columns = [
        ("status", statuses.astype(object)),
        ("label", labels),
        ("previous_label", previous_labels),
        ("load", np.append(fit.loads, 0.0)[labels]),
        ("previous_load", np.append(previous.loads, 0.0)[previous_labels]),
    ]
    if fit.names is not None or previous.names is not None:
        names, previous_names = (
            np.full(len(source.centers), "", object) if source.names is None else source.names
            for source in (fit, previous)
        )
        columns.append(("name", np.concatenate([names, previous_names[closed]])))
    if fit.centers.ndim == 2:
        axis_names = fit._get_axis_names(coordinates.shape[1])
        columns += zip(axis_names, coordinates.T, strict=True)
    elif fit.names is None or previous.names is None:
        columns.append(("site", coordinates[:, 0]))
    return build_column_dict(*columns)
