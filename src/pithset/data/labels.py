"""The labels of rows: ids of uncertain items, a pandas index, and the names of sites."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pithset.data.column_roles import format_names
from pithset.data.frames import get_index, is_default_index
from pithset.runtime.errors import InputError, RowError
from pithset.runtime.kernels import Array

type LabelColumns = tuple[tuple[str, Any], ...]  # The name and the values of each column.

INDEX_COLUMN = "index"  # The name of the label column of an unnamed pandas index.


def convert_labels(labels: Any) -> Array:
    """Return any sequence of labels as integers, or else as strings, with "" for a missing one."""
    from pithset.data import arrow_columns

    cells = arrow_columns.convert_to_text(arrow_columns.convert_to_arrow(labels, is_strict=False))
    if arrow_columns.is_numeric_type(cells.type) and not cells.null_count:
        return arrow_columns.convert_to_numbers(cells)
    return np.array([cell or "" for cell in cells.cast("string").to_pylist()], object)


@contextmanager
def name_invalid_row(label_columns: LabelColumns) -> Iterator[None]:
    """Add the row's values in `label_columns` to a `RowError` that is raised in this block."""
    try:
        yield
    except RowError as error:
        if not label_columns:
            raise
        label = ", ".join(
            f"{name} {convert_labels(cells).tolist()[error.row]!r}" for name, cells in label_columns
        )
        raise RowError(error.name, error.row, error.reason, label) from None


def find_labels(labels: Any, known_labels: Any) -> Array:
    """Return the first index of each of `labels` in `known_labels`, or -1 if it is absent."""
    from pithset.data import arrow_columns

    return arrow_columns.find_ids(
        *(
            arrow_columns.convert_to_text(arrow_columns.convert_to_arrow(values, is_strict=False))
            for values in (labels, known_labels)
        )
    )


def find_site_names(names: Any, site_names: Any, name: str) -> Array:
    """Return the index of each of `names` in `site_names`, or raise if one is absent."""
    if ((indices := find_labels(names, site_names)) < 0).any():
        unknown_names = convert_labels(names)[indices < 0]
        raise InputError(f"{name} lists {format_names(unknown_names)}, and no site has such a name")
    return indices


def is_text(values: Any) -> bool:
    """Return whether `values` is a string, or a sequence of strings."""
    return np.ndim(values) <= 1 and all(isinstance(x, str) for x in np.asarray(values, object).flat)


def align_series(values: Any, labels: Any, name: str, label_columns: LabelColumns = ()) -> Any:
    """Return a pandas Series in the order of `labels`, or of the best of `label_columns`.

    Other `values` align by position.
    """
    index = get_index(values)
    if index is None or labels is None:
        return values
    if label_columns and not is_default_index(index):
        labels = _choose_labels(index, labels, label_columns)
    if index.equals(labels):
        return values
    advice = f"a Series is aligned by its index, so pass {name}.to_numpy() to align by position"
    if index.has_duplicates:
        duplicates = index[index.duplicated()].unique()
        raise InputError(f"the index of {name} repeats {format_names(duplicates)}; {advice}")
    indices = find_labels(labels, index)
    if (indices < 0).any():
        missing = convert_labels(labels)[indices < 0]
        raise InputError(f"the index of {name} lacks {format_names(missing)}; {advice}")
    if len(repeated := np.flatnonzero(np.bincount(indices) > 1)):
        raise InputError(
            f"{name} cannot be aligned, because several rows have the label "
            f"{format_names(index[repeated])}; {advice}"
        )
    return values.iloc[indices]


def _choose_labels(index: Any, labels: Any, label_columns: LabelColumns) -> Any:
    """Return the labels of which `index` has most. A column with the name of `index` wins a tie."""
    choices = [cells for name, cells in label_columns if name == index.name]
    if not choices and index.equals(labels):
        return labels
    choices += [labels, *(cells for _, cells in label_columns)]
    return max(choices, key=lambda cells: np.count_nonzero(find_labels(cells, index) >= 0))


def factorize_ids(ids: Any, row_count: int) -> tuple[Array, Array]:
    """Return the distinct `ids` in order of first appearance, and each row's index among them."""
    import pyarrow as pa

    from pithset.data import arrow_columns

    if (shape := (len(ids),) if isinstance(ids, pa.Array) else np.shape(ids)) != (row_count,):
        raise InputError(
            f"ids must have one value per row, shape ({row_count},); got shape {shape}"
        )
    try:
        cells = arrow_columns.convert_to_arrow(ids, is_strict=True)
        encoded = cells.dictionary_encode()
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"ids must be all text or all numbers: {error}") from None
    if cells.null_count:
        raise InputError(f"ids has a missing value in row {cells.is_null().index(True)}")
    unique_ids = encoded.dictionary
    if (keys := arrow_columns.normalize_ids(unique_ids)) is not unique_ids:
        first_indices = arrow_columns.find_ids(keys, keys)
        if len(indices := np.flatnonzero(first_indices != np.arange(len(keys)))):
            forms = [unique_ids[i].as_py() for i in (first_indices[indices[0]], indices[0])]
            raise InputError(f"ids has both {forms[0]!r} and {forms[1]!r}; write each id one way")
    return unique_ids.to_numpy(zero_copy_only=False), encoded.indices.to_numpy()
