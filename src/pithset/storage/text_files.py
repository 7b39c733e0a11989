"""Open a text file, and detect its encoding and its delimiter."""

import csv
import gzip
import io
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pithset.runtime.errors import InputError
from pithset.storage.grid import NO_DELIMITER

MAX_LINE_LENGTH = 2_000_000
BLOCK_LENGTH = 2 * MAX_LINE_LENGTH
# In order of preference: an earlier one is less likely to be the wrong reading.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = "\t;|, "


def _open_binary(path: Path) -> Any:
    with path.open("rb") as file:
        is_compressed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_compressed else path.open("rb")


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    """Open a file that may be compressed with gzip, and skip its byte order mark."""
    return io.TextIOWrapper(_open_binary(path), "utf_8_sig" if encoding == "utf_8" else encoding)


def read_line(file: io.TextIOWrapper, display_name: str) -> str:
    """Return the rest of the current line. Raise InputError if it exceeds the limit."""
    if len(line := file.readline(MAX_LINE_LENGTH)) == MAX_LINE_LENGTH:
        raise InputError(
            f"{display_name} is too wide: the limit is {MAX_LINE_LENGTH // 10**6} MB a line"
        )
    return line


def scan_file(path: Path, display_name: str) -> tuple[str, int]:
    """Return the encoding and the number of lines."""
    sample = b""
    line_count = 0
    with _open_binary(path) as file:
        while block := file.read(BLOCK_LENGTH) + file.readline(MAX_LINE_LENGTH):
            if not sample and not block.isascii():
                # In UTF-16-LE, `readline` stops in the middle of the line feed's code unit.
                sample = block + b"\0" * (block[:2] == b"\xff\xfe" and len(block) % 2)
            line_count += int(
                np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")) or block.count(b"\r")
            )
    if not sample:
        return "utf_8", line_count
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    if encodings := {name for match in matches for name in match.could_be_from_charset}:
        return min(encodings, key=_ENCODINGS.index), line_count
    raise InputError(f"{display_name} is not text in UTF-8, UTF-16 or cp1252; save it as UTF-8 CSV")


def compile_irregular_pattern(delimiters: str) -> re.Pattern[str]:
    """Return a pattern for a comment line, or for any spaces and a quoted cell, its group 1."""
    characters = re.escape(delimiters)
    quoted = r'"(?:[^"]|"")*+(?:"|\Z)'
    # A line such as "#12,3.5" or the spreadsheet error "#N/A" is data.
    comment = rf" *(?://|#(?:[ #]|(?![A-Z/0]{{3}})[^\n{characters}]*$)).*"
    return re.compile(f"(?m)(?:^|(?<=[{characters}])) *({quoted})|^{comment}")


def detect_delimiter(head: str) -> str:
    """Return the delimiter of the text `head`, or NO_DELIMITER if it has a single column.

    The sniffer needs lines that agree, so titles and footers must not reach it. It is given the
    punctuation of a typical row, and of the line above the first such row, which may be the header.
    """
    head = compile_irregular_pattern(_DELIMITERS).sub(lambda match: "0" if match[1] else "", head)
    lines = [re.sub(" *([\t;|, ]) *", r"\1", line.strip(" ")) for line in head.split("\n")]
    lines = [line for line in lines if line.strip(_DELIMITERS)]
    outlines = [re.sub(f"[^{_DELIMITERS}]+", "", line) for line in lines]
    rows = [
        outline for outline, line in zip(outlines, lines, strict=True) if re.search(r"\d", line)
    ]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    with suppress(csv.Error, IndexError):
        typical = Counter(rows[len(rows) // 3 :] or outlines).most_common(1)[0][0]
        above = outlines[: outlines.index(typical)][-1:]
        sample = "\n".join(f"_{outline}_" for outline in above + [typical] * 40)
        # Without numbers, spaces separate words.
        return sniffer.sniff(sample, _DELIMITERS if rows else _DELIMITERS[:-1]).delimiter
    return NO_DELIMITER
