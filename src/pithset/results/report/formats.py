"""Numbers and names as a reader of a report expects them."""

import html
import math
from typing import Literal

from pithset.plotting import escape_label
from pithset.results.percentages import format_gap, format_share

# A "share" is rounded down, and a "gap" up, so that neither overstates.
type ValueKind = Literal["text", "number", "compact", "coordinate", "percent", "share", "gap"]

_MAGNITUDES = ((1e12, "trillion"), (1e9, "billion"), (1e6, "million"))
_MAX_PLAIN_NUMBER = 1e15
_MIN_PLAIN_NUMBER = 1e-4


def format_number(value: float, scale: float | None = None) -> str:
    """Return `value` with the decimals that give `scale`, by default itself, four digits."""
    magnitude = abs(value if scale is None else scale)
    if not math.isfinite(value):
        return "n/a"
    if isinstance(value, int) or magnitude == 0:
        return f"{value:,.0f}"
    if not _MIN_PLAIN_NUMBER <= magnitude < _MAX_PLAIN_NUMBER:
        return f"{value:.4g}"
    text = f"{value:,.{max(0, 3 - math.floor(math.log10(magnitude)))}f}"
    return text.rstrip("0").rstrip(".") if scale is None and "." in text else text


def format_compact(value: float) -> str:
    """Return `value` in words from a million on, as in "12.5 million"."""
    for magnitude, word in _MAGNITUDES:
        if magnitude <= abs(value) < _MAX_PLAIN_NUMBER:
            return f"{format_number(value / magnitude)} {word}"
    return format_number(value)


def format_value(value: object, kind: ValueKind, scale: float | None = None) -> str:
    """Return a cell of a table as text. A missing value is None."""
    if value is None or kind == "text":
        return "" if value is None else str(value)
    assert isinstance(value, int | float)
    if kind == "number" or not math.isfinite(value):
        return format_number(value, scale)
    if kind == "compact":
        return format_compact(value)
    if kind == "coordinate":
        return f"{value:.7g}"
    if kind == "percent":
        return f"{value:.1%}"
    return format_share(value) if kind == "share" else format_gap(value)


def shorten_name(name: object, max_bytes: int) -> str:
    """Return `name` as printable text, truncated so that its HTML has about `max_bytes` at most."""
    text = escape_label(name)
    prefix = text[:max_bytes]
    while len(html.escape(prefix, quote=False).encode()) > max_bytes:
        prefix = prefix[:-1]
    return text if prefix == text else f"{prefix}\N{HORIZONTAL ELLIPSIS}"


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun`, in the plural unless it is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
