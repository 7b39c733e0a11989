"""Infer the decimal mark of each column from the cells that only one mark can explain."""

from typing import Any

import numpy as np
import pyarrow as pa

from pithset.data.arrow_columns import get_text_bytes
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.storage.number_parsing import parse_decimals


class DecimalMarks:
    """The decimal marks of a table's columns.

    A mark is final once a cell depends on it. A later cell that contradicts it is invalid, so no
    column is read in two ways.

    Parameters
    ----------
    mark : str or None
        The mark of every column, if the user specified it.
    sample_marks : dict, optional
        The mark that the first rows require, by column name. It is "" for some columns.
    has_semicolons : bool
        Whether semicolons separate the cells, as they do in locales with a decimal comma.
    """

    def __init__(
        self,
        mark: str | None,
        sample_marks: dict[str, str] | None = None,
        has_semicolons: bool = False,
    ) -> None:
        self._table_mark = mark
        self._column_marks = dict(sample_marks or {})
        self._usual_mark = "," if has_semicolons else "."

    def resolve_marks(self, names: list[str], columns: list[Any], display_name: str) -> list[str]:
        """Return the mark of each column, given string arrays of their next cells."""
        if self._table_mark:
            return [self._table_mark] * len(names)
        marks = self._column_marks
        pending = {
            name: cells
            for name, cells in zip(names, columns, strict=True)
            if not marks.get(name) and _may_have_mark(cells)
        }
        if pending:
            cells = pa.concat_arrays(list(pending.values()))
            with_point, with_comma = (
                parse_decimals(cells, mark).reshape(len(pending), -1).T for mark in ".,"
            )
            marks |= zip(pending, find_required_marks(with_point, with_comma), strict=True)
            used_marks = {marks.get(name, "") for name in names} - {""}
            all_marks = set(marks.values()) - {""}
            for index, name in enumerate(pending):
                values = with_point[:, index], with_comma[:, index]
                is_ambiguous = np.isfinite(values).all(axis=0) & (values[0] != values[1])
                if marks[name] or not is_ambiguous.any():
                    continue
                marks[name] = self._choose_mark(*values, used_marks, all_marks)
                if not marks[name]:
                    raise InputError(
                        f"{display_name}, column {name!r}: "
                        f"{pending[name][is_ambiguous.argmax()].as_py()!r} may have a decimal "
                        "mark or a thousands separator; pass --decimal , or --decimal ."
                    )
        return [marks.get(name) or "." for name in names]

    def _choose_mark(
        self, with_point: Array, with_comma: Array, used_marks: set[str], all_marks: set[str]
    ) -> str:
        """Return the mark of a column with cells such as 1,234, or "" if it is in doubt."""
        if len(used_marks) == 1:
            return next(iter(used_marks))
        # An unused column, such as one of dates or lists, can only confirm the usual mark.
        if all_marks:
            return self._usual_mark if all_marks == {self._usual_mark} else ""
        # A thousands separator makes the value larger.
        if (np.abs(with_point) > np.abs(with_comma)).any():
            return "," if self._usual_mark == "," else ""
        has_integers = (with_point == with_comma).any()
        return "" if self._usual_mark == "," and has_integers else "."


def find_required_marks(with_point: Array, with_comma: Array) -> list[str]:
    """Return the only mark that some cell of each column requires, or "".

    The arguments are the values of the same cells under each mark, of shape (rows, columns).
    """
    requires_point = (np.isfinite(with_point) & np.isinf(with_comma)).any(axis=0)
    requires_comma = (np.isfinite(with_comma) & np.isinf(with_point)).any(axis=0)
    return [["", ".", ",", ""][code] for code in requires_point + 2 * requires_comma]


def _may_have_mark(cells: Any) -> bool:
    text = get_text_bytes(cells)
    return b"." in text or b"," in text
