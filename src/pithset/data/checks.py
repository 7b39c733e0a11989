"""Validation of user input.

Each `check_` function returns its value in the form that kernels accept, or raises an `InputError`
whose message refers to the parameter as `name`.
"""

from collections.abc import Collection
from decimal import Decimal
from math import isnan
from numbers import Integral, Real
from typing import Any

import numpy as np

from pithset.data.frames import convert_to_array, is_lazy
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, get_readonly_view, kernel
from pithset.runtime.threads import map_chunks

MAX_CENTERS = 100_000
MAX_DIMENSION = 1_000_000
MAX_LOCATIONS = 100_000_000  # Per item.
MAX_INDEX_COUNT = 2_000_000_000  # Kernels index clients, sites and vertices with 32 bits.
MAX_MAGNITUDE = 1e120  # Squares, and sums of them, must not overflow float64.
MAX_EXACT_INTEGER = 2**53  # Above it, float64 cannot represent every integer.
# Outside this range of magnitudes, squared distances can underflow or overflow float32.
MIN_FLOAT32_MAGNITUDE = 1e-9
MAX_FLOAT32_MAGNITUDE = 1e15
_MIN_KERNEL_SIZE = 1000  # NumPy scans a smaller array faster than a kernel is dispatched.


def check_integer(value: Any, name: str, minimum: int = 1, maximum: int | None = None) -> int:
    """Return `value` as an int from `minimum` to `maximum`, inclusive."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}; got {name}={value!r}")
    if maximum is not None and int(value) > maximum:
        raise InputError(f"{name} is {value:,}, and the limit is {maximum:,}")
    return int(value)


def check_center_count(k: Any) -> int:
    return check_integer(k, "k", maximum=MAX_CENTERS)


def check_fraction(value: Any, name: str, *, allow_zero: bool = False) -> float:
    """Return `value` as a float in (0, 1), or in [0, 1) if `allow_zero`."""
    if isinstance(value, Real) and (0 < float(value) < 1 or (allow_zero and value == 0)):
        return float(value)
    lower_limit = "at least 0" if allow_zero else "above 0"
    raise InputError(f"{name} must be {lower_limit} and below 1; got {name}={value!r}")


def check_size_options(size: Any, eps: Any) -> tuple[int | None, float | None]:
    """Validate the two ways to size a summary, of which at most one may be set."""
    if size is not None and eps is not None:
        raise InputError(f"size and eps are mutually exclusive; got size={size!r} and eps={eps!r}")
    return (
        None if size is None else check_integer(size, "size"),
        None if eps is None else check_fraction(eps, "eps"),
    )


def check_number(value: Any, name: str) -> float:
    """Return `value` as a float of magnitude at most `MAX_MAGNITUDE`."""
    if isinstance(value, Real) and abs(float(value)) <= MAX_MAGNITUDE:
        return float(value)
    raise InputError(f"{name} must be a finite number; got {name}={value!r}")


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{name} must be one of {', '.join(map(repr, choices))}; got {name}={value!r}"
        )
    return value


def create_rng(seed: Any, *spawn_key: int) -> np.random.Generator:
    """Create a generator from `seed`. Each `spawn_key` selects an independent stream."""
    entropy = None if seed is None else check_integer(seed, "seed", minimum=0)
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=spawn_key))


def reject_networkx_graph(value: Any, name: str) -> None:
    """Raise for a NetworkX graph, which NumPy would convert to an array of its node names."""
    if hasattr(type(value), "is_multigraph"):
        raise InputError(f"{name} is a NetworkX graph: convert it with Graph.from_networkx")


def check_float_array(values: Any, name: str) -> Array:
    """Return `values` as a float array. float32 is preserved, and other types become float64."""
    return _convert_numbers(values, name)[1]


def _convert_numbers(values: Any, name: str) -> tuple[Array, Array]:
    """Return `values` as an array of their own type, and as a float array."""
    reject_networkx_graph(values, name)
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is a sparse matrix: pass .toarray(), or Graph() for a network")
    if hasattr(type(values), "coreset"):
        raise InputError(f"{name} is a {type(values).__name__}: pass its .coreset()")
    if "centers" in getattr(values, "__dataclass_fields__", ()):
        raise InputError(f"{name} is a {type(values).__name__}: pass its .centers")
    if is_lazy(values):
        raise InputError(
            f"{name} is a Dask collection, but here it must be in memory: call .compute()"
        )
    try:
        array = convert_to_array(values, name)
        if array.dtype.kind in "biufO":
            dtype = np.float32 if array.dtype == np.float32 else np.float64
            return array, array.astype(dtype, copy=False)
    except InputError:
        raise
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    raise InputError(f"{name} must contain real numbers; got dtype {array.dtype}")


def check_exact_numbers(values: Any, name: str) -> Array:
    """Like `check_float_array`, but raise if float64 rounds a value, as a certificate requires."""
    # This shortcut matters for streams of small batches.
    if isinstance(values, np.ndarray) and values.dtype == np.float64:
        return check_float_array(values, name)
    with np.errstate(over="ignore"):
        original, converted = _convert_numbers(values, name)
    if isinstance(values, list | tuple) and (np.abs(converted) >= MAX_EXACT_INTEGER).any():
        original = np.asarray(values, object)  # NumPy rounds the integers in a mixed list.
    if (index := find_inexact(original.reshape(-1))) is not None:
        position = f"has {original.flat[index]!s} at index {index}"
        raise InputError(
            f"{name} {position if original.ndim else f'is {values!s}'}, which float64 rounds to "
            f"{converted.flat[index]:.20g}; subtract an offset, use a coarser unit, or convert "
            f"{name} to float64 to certify the rounded numbers"
        )
    return converted


def check_exact_number(value: Any, name: str) -> float:
    """Like `check_number`, but raise if float64 cannot represent `value`."""
    if isinstance(value, Real | Decimal):
        value = check_exact_numbers(value, name).item()
    return check_number(value, name)


def find_inexact(array: Array) -> int | None:
    """Return the first index of a 1-D array whose value changes in float64, ignoring NaN."""
    if array.dtype.kind == "O":
        return next((index for index, item in enumerate(array) if _is_inexact(item)), None)
    if array.dtype.kind == "f" and array.itemsize > 8:
        with np.errstate(over="ignore"):
            is_inexact = (array.astype(np.float64) != array) & ~np.isnan(array)
    elif array.dtype.kind in "iu" and array.itemsize == 8:
        if max(int(array.max(initial=0)), -int(array.min(initial=0))) <= MAX_EXACT_INTEGER:
            return None
        # The largest integers round up to a float that is outside their type.
        limit = np.nextafter(float(np.iinfo(array.dtype).max), 0)
        is_inexact = np.minimum(array.astype(np.float64), limit).astype(array.dtype) != array
    else:
        return None
    return int(is_inexact.argmax()) if is_inexact.any() else None


def _is_inexact(item: Any) -> bool:
    if isinstance(item, str | bytes):  # As in a CSV file, decimal text means the nearest float.
        try:
            item = int(item)
        except ValueError:
            return False
    if item is None or isinstance(item, float):
        return False
    rounded = float(item)
    # NumPy compares its integers with a float after rounding them; Python compares exactly.
    return not isnan(rounded) and rounded != (int(item) if isinstance(item, Integral) else item)


def check_points(values: Any, name: str) -> Array:
    """Return `values` as finite coordinates, in a C-order array of shape (n, d)."""
    array = check_float_array(values, name)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have shape (n, d) or (n,); got shape {array.shape}")
    if array.size == 0:
        raise InputError(f"{name} has no {'columns' if len(array) else 'rows'}")
    array = _convert_to_c_order(array.reshape(len(array), -1))
    magnitude = _compute_max_magnitude(array)
    if not magnitude <= MAX_MAGNITUDE:
        row, column = np.argwhere(~(np.abs(array, dtype=np.float64) <= MAX_MAGNITUDE))[0]
        raise InputError(
            f"{name} has {array[row, column]} in row {row}, column {column}; "
            f"values cannot be NaN, inf or above {MAX_MAGNITUDE:g} in magnitude"
        )
    if 0 < magnitude < 1 / MAX_MAGNITUDE:
        raise InputError(f"every value of {name} is below {1 / MAX_MAGNITUDE:g}; rescale it")
    if magnitude and not MIN_FLOAT32_MAGNITUDE < magnitude < MAX_FLOAT32_MAGNITUDE:
        return array.astype(np.float64, copy=False)
    return array


def _convert_to_c_order(array: Array) -> Array:
    if array.flags.c_contiguous:
        return array
    copy = np.empty(array.shape, array.dtype)
    map_chunks(lambda rows: np.copyto(copy[rows], array[rows]), len(copy), 4 * array.shape[1])
    return copy


def _compute_max_magnitude(array: Array) -> float:
    """Return the largest absolute value in `array`, or NaN if there is one, in a single pass.

    Without their sign bits, floats have the order of their bit patterns, and NaN is the largest.
    """
    if array.size < _MIN_KERNEL_SIZE:
        return float(np.abs(array).max())
    bits = get_readonly_view(array.reshape(-1).view(f"i{array.itemsize}"))
    magnitude_mask = bits.dtype.type(np.iinfo(bits.dtype).max)
    maxima = map_chunks(
        lambda chunk: _find_max_masked(bits[chunk], magnitude_mask), len(bits), 0.06
    )
    return float(np.array(max(maxima), bits.dtype).view(array.dtype))


@kernel
def _find_max_masked(bits: Array, magnitude_mask: Any) -> Any:
    """Return the maximum of `bits & magnitude_mask`, for a 1-D integer array `bits`."""
    maximum = bits.dtype.type(0)
    for index in range(len(bits)):
        maximum = max(maximum, bits.dtype.type(bits[index] & magnitude_mask))
    return maximum


def check_non_negative_array(
    values: Any, count: int, name: str, element_noun: str = "item", allow_all_zero: bool = False
) -> Array:
    """Return `count` finite, non-negative float64 values, one per `element_noun`."""
    array = check_float_array(values, name)
    if array.shape != (count,):
        raise InputError(
            f"{name} must have one value per {element_noun}, shape ({count},); "
            f"got shape {array.shape}"
        )
    array = np.ascontiguousarray(array, np.float64)
    largest = array.max()
    if not (array.min() >= 0 and largest <= MAX_MAGNITUDE):
        row = np.flatnonzero(~((array >= 0) & (array <= MAX_MAGNITUDE)))[0]
        raise InputError(
            f"{name} has {array[row]} in row {row}; "
            f"values must be finite, from 0 to {MAX_MAGNITUDE:g}"
        )
    if largest == 0 and not allow_all_zero:
        raise InputError(f"{name} are all zero; at least one must be positive")
    return array


def check_indices(values: Array, count: int, name: str, index_noun: str) -> Array:
    """Return `values`, a column of integers in `range(count)`, as int64 of shape (n, 1)."""
    if values.shape[1] != 1:
        raise InputError(
            f"{name} must be {index_noun} indices of shape (n,); got shape {values.shape}"
        )
    invalid_rows = np.flatnonzero((values != np.floor(values)) | (values < 0) | (values >= count))
    if len(invalid_rows):
        raise InputError(
            f"{name} has {values[invalid_rows[0], 0]:g} in row {invalid_rows[0]}; "
            f"{index_noun} indices must be integers from 0 to {count - 1}"
        )
    return values.astype(np.int64)
