"""Parse numbers in text: localized decimals, angles and durations.

Each function takes an Arrow string array, and returns float64 values in which a missing cell is
NaN and an invalid one is -inf.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pithset.data.arrow_columns import (
    convert_to_mask,
    convert_to_numbers,
    convert_to_text,
    get_text_bytes,
    replace_with_null,
)
from pithset.runtime.kernels import Array

_MISSING_PATTERN = r"^(?i)(na|n/a|#n/a|<na>|nan|null|none|-+|\?)$"
_FORMATTING_PATTERN = "[$€£ \t\u00a0\u202f']"
_UNICODE_MINUS = "\u2212"
_NUMBER_PATTERN = (
    r"^(?i)[-+]?((([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
)
# In "12 34" the space separates two numbers, because no group of three digits follows it.
_TWO_NUMBERS_PATTERN = r"\d[ \t']+(\d{1,2}|\d{4,})(\D|$)"
_SWAPPED_MARKS = bytes.maketrans(b".,", b",.")
_PART = r"\d+(?:[.,]\d+)?"
_MINUTE_SIGNS = "'\u2032\u2019:"
_SECOND_SIGNS = '"\u2033\u201d'
_ANGLE_PATTERN = (
    rf"^(?i)(?P<prefix>[-+{_UNICODE_MINUS}NSEW]?)\s*(?P<degrees>{_PART})(?:(?:\s*[°º:]\s*|\s+)"
    rf"(?:(?P<minutes>{_PART})(?:(?:\s*[{_MINUTE_SIGNS}]\s*|\s+)"
    rf"(?:(?P<seconds>{_PART})\s*(?:[{_SECOND_SIGNS}]|'')?)?)?)?)?\s*(?P<suffix>[NSEW]?)$"
)
_DURATION_PATTERN = (
    r"^(?:(?P<days>\d+) days?,? )?(?P<hours>\d+):"
    r"(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)$"
)


def parse_decimals(cells: Any, mark: str) -> Array:
    """Parse numbers that have the decimal `mark`, and perhaps separators and currency signs."""
    if mark == ",":
        validity, offsets, _ = cells.buffers()
        text = pa.py_buffer(get_text_bytes(cells).translate(_SWAPPED_MARKS))
        cells = pa.StringArray.from_buffers(len(cells), offsets, text, validity, -1, cells.offset)
    # The patterns are slow, so they are applied only if the casts fail.
    with suppress(pa.ArrowInvalid):
        return convert_to_numbers(cells)
    cells = convert_to_text(cells)
    with suppress(pa.ArrowInvalid):
        return convert_to_numbers(cells)
    cells = replace_with_null(cells, pc.match_substring_regex(cells, _MISSING_PATTERN))
    digits = pc.replace_substring_regex(cells, _FORMATTING_PATTERN, "")
    digits = pc.replace_substring(digits, _UNICODE_MINUS, "-")
    is_invalid = pc.or_(
        pc.invert(pc.match_substring_regex(digits, _NUMBER_PATTERN)),
        pc.match_substring_regex(cells, _TWO_NUMBERS_PATTERN),
    )
    digits = replace_with_null(pc.replace_substring(digits, ",", ""), is_invalid)
    return np.where(convert_to_mask(is_invalid), -np.inf, convert_to_numbers(digits))


def parse_angles(hemispheres: str, cells: Any) -> Array:
    """Parse degrees, minutes and seconds. `hemispheres` has the positive and negative letters."""
    prefix, *parts, suffix = _extract_groups(cells, _ANGLE_PATTERN)
    degrees, minutes, seconds = (parse_decimals(_use_decimal_point(part), ".") for part in parts)
    signs = pc.utf8_upper(pc.binary_join_element_wise(prefix, suffix, ""))
    is_positive, is_negative = (
        convert_to_mask(pc.match_substring_regex(signs, f"^{pattern}$"))
        for pattern in (f"[+{hemispheres[0]}]?", f"[-{_UNICODE_MINUS}{hemispheres[1]}]")
    )
    # Only the last part can have a fraction.
    is_invalid = (minutes >= 60) | (seconds >= 60) | ~(is_positive | is_negative)
    is_invalid |= ((degrees % 1 > 0) & (minutes >= 0)) | ((minutes % 1 > 0) & (seconds >= 0))
    values = degrees + np.nan_to_num(minutes) / 60 + np.nan_to_num(seconds) / 3600
    return np.where(is_invalid, -np.inf, np.where(is_negative, -values, values))


def parse_durations(cells: Any) -> Array:
    """Parse durations such as 1:30:00 or "2 days 01:30:00" as seconds."""
    days, hours, minutes, seconds = (
        parse_decimals(part, ".") for part in _extract_groups(cells, _DURATION_PATTERN)
    )
    values = ((np.nan_to_num(days) * 24 + hours) * 60 + minutes) * 60 + seconds
    return np.where(np.isnan(values), -np.inf, values)


def _extract_groups(cells: Any, pattern: str) -> list[Any]:
    return list(pc.extract_regex(pc.utf8_trim_whitespace(cells), pattern).flatten())


def _use_decimal_point(cells: Any) -> Any:
    return pc.replace_substring(cells, ",", ".")
