"""64-bit hashes of rows and ids. Saved sketches depend on their values, which must never change."""

from typing import Any

import numpy as np

from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, get_readonly_view, inline_kernel, kernel
from pithset.runtime.threads import map_chunks

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


@inline_kernel
def mix_bits(value: Any) -> Any:
    """Return the SplitMix64 permutation of a uint64."""
    value += _INCREMENT
    value = (value ^ (value >> np.uint64(30))) * _FIRST_MULTIPLIER
    value = (value ^ (value >> np.uint64(27))) * _SECOND_MULTIPLIER
    return value ^ (value >> np.uint64(31))


@inline_kernel
def hash_to_unit_interval(key: int) -> float:
    """Map an integer to a value in [0, 1). Consecutive keys give the sequence of SplitMix64."""
    return float(np.int64(mix_bits(np.uint64(key) * _INCREMENT) >> np.uint64(11))) * 2.0**-53


def hash_rows(words: Array, seed: int) -> Array:
    """Return a hash of each row of the uint64 array `words`."""
    starts = np.arange(len(words) + 1) * words.shape[1]
    return _hash_segments(words.reshape(-1), starts, seed)


def encode_ids(ids: Any, row_count: int) -> Array:
    """Return a uint64 for each id: an integer's own bits, or else a hash of the id's text."""
    if isinstance(ids, range):
        ids = np.arange(ids.start, ids.stop, ids.step)
    is_array = isinstance(ids, np.ndarray)
    is_sequence = hasattr(ids, "__len__") and not isinstance(ids, str | bytes | dict | set)
    shape = getattr(ids, "shape", (len(ids),) if is_sequence else ())
    if shape != (row_count,):
        raise InputError(
            f"ids must have one value per row, shape ({row_count},); got shape {shape}"
        )
    if is_array and ids.dtype.kind in "iu":  # Avoids the import of Arrow.
        return np.asarray(ids.astype(np.uint64))
    return _encode_labels(ids)


def _encode_labels(ids: Any) -> Array:
    """Apply `encode_ids` through Arrow. No result may depend on the other ids in the batch."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from pithset.data import arrow_columns

    try:
        cells = arrow_columns.convert_to_text(ids)
    except pa.ArrowException as error:
        raise InputError(f"ids must be integers or text: {error}") from None
    if cells.null_count:
        raise InputError(f"ids has a missing value in row {cells.is_null().index(True)}")
    if pa.types.is_integer(cells.type):
        return arrow_columns.convert_to_numbers(cells).astype(np.uint64)
    cells = arrow_columns.normalize_ids(cells)
    starts = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :][: len(cells) + 1]
    codes = _hash_segments(np.frombuffer(cells.buffers()[2], np.uint8), starts, 0)
    # A batch of mixed types arrives as text, in which an integer must keep its code.
    is_integer = pc.match_substring_regex(cells, r"^(0|-?[1-9]\d{0,19})$")
    integers = cells.filter(is_integer).to_pylist()
    codes[arrow_columns.convert_to_mask(is_integer)] = [int(text) % 2**64 for text in integers]
    return codes


def _hash_segments(values: Array, starts: Array, seed: int) -> Array:
    hashes = np.full(len(starts) - 1, seed, np.uint64)
    values = get_readonly_view(values)
    starts = starts.astype(np.int64)
    map_chunks(
        lambda rows: _mix_segments(values, starts[rows.start : rows.stop + 1], hashes[rows]),
        len(hashes),
        row_work=2 + 2 * len(values) / len(hashes),
    )
    return hashes


@kernel
def _mix_segments(values: Array, starts: Array, hashes: Array) -> None:
    """Mix the unsigned `values[starts[i]:starts[i + 1]]` into `hashes[i]`."""
    for row in range(len(hashes)):
        state = mix_bits(hashes[row])
        for index in range(starts[row], starts[row + 1]):
            state = mix_bits(state ^ np.uint64(values[index]))
        hashes[row] = state
