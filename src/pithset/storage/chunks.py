"""The requests that a table reader takes, and the chunks of rows that it yields."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pithset.data.checks import MAX_MAGNITUDE
from pithset.data.packed_coordinates import Packing
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

type Indices = range | Array  # A range takes no time or memory.


@dataclass(frozen=True)
class NumberColumn:
    """A request for a numeric column whose values must lie between `minimum` and `maximum`.

    Attributes
    ----------
    hint : str
        The end of the error message for a value out of range.
    is_optional : bool
        Whether the column may contain +inf and missing values, which are read as NaN.
    missing_value : str or None
        A number or text that also counts as missing.
    parse_notation : callable or None
        A function of `number_parsing` for the cells that are not decimal numbers.
    packing : Packing or None
        Set if each cell holds a point. The first requests are then its axes, in order.
    is_coordinate : bool
        Whether `skips_missing` applies to the column.
    """

    name: str
    minimum: float = -MAX_MAGNITUDE
    maximum: float = MAX_MAGNITUDE
    hint: str = ""
    is_optional: bool = False
    missing_value: str | None = None
    parse_notation: Callable[[Any], Array] | None = None
    packing: Packing | None = None
    is_coordinate: bool = False


@dataclass(frozen=True)
class TextColumn:
    """A request for a column of ids or, if `is_optional`, of labels that may be missing."""

    name: str
    is_optional: bool = False


class Chunk(NamedTuple):
    """Rows as a (rows, numeric columns) array and Arrow text arrays, with their row indices."""

    numbers: Array
    texts: list[Any]
    rows: Indices = range(0)


def concatenate_chunks(chunks: Iterable[Chunk], display_name: str) -> Chunk:
    """Concatenate `chunks`. A text column whose type varies between them is cast to strings."""
    if not (parts := list(chunks)):
        raise InputError(f"{display_name} has no rows")
    texts = []
    for arrays in zip(*(part.texts for part in parts), strict=True):
        has_one_type = len({array.type for array in arrays}) == 1
        texts.append(
            pa.concat_arrays(
                [array if has_one_type else array.cast(pa.string()) for array in arrays]
            )
        )
    numbers = np.concatenate([part.numbers for part in parts])
    rows: Indices = range(len(numbers))
    if len(parts[-1].rows) and parts[-1].rows[-1] != rows[-1]:
        rows = np.concatenate([convert_indices(part.rows) for part in parts])
    return Chunk(numbers, texts, rows)


def convert_indices(indices: Indices) -> Array:
    return np.arange(indices.start, indices.stop) if isinstance(indices, range) else indices


def shift_indices(indices: Indices, offset: int) -> Indices:
    if isinstance(indices, range):
        return range(indices.start + offset, indices.stop + offset)
    return indices + offset
