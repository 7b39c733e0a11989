"""Split delimited text into cells with Arrow's CSV parser."""

import io
import re
from collections.abc import Generator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from pithset.data.arrow_columns import convert_to_mask, convert_to_numbers
from pithset.data.items import compute_starts
from pithset.runtime.errors import InputError
from pithset.storage.grid import COMMENT_PREFIX, NO_DELIMITER, Grid
from pithset.storage.tables import MAX_COLUMNS
from pithset.storage.text_files import (
    BLOCK_LENGTH,
    MAX_LINE_LENGTH,
    compile_irregular_pattern,
    read_line,
)

_MAX_PADDING_CELLS = 20_000_000


class Tokenizer:
    """Splits blocks of whole lines into rows of at least `width` cells."""

    def __init__(self, display_name: str, delimiter: str, width: int = 1) -> None:
        self._display_name = display_name
        self._delimiter = delimiter
        self._width = width
        self._irregular = compile_irregular_pattern(delimiter)

    def read_grids(self, file: io.TextIOWrapper, line_number: int) -> Generator[Grid]:
        """Yield the rest of `file`, whose next line has the number `line_number`."""
        pending = ""
        while block := file.read(BLOCK_LENGTH):
            block += read_line(file, self._display_name)
            grid, pending, line_number = self.split_text(pending + block, line_number)
            yield grid
            if len(pending) > MAX_LINE_LENGTH:
                break
        if pending:
            raise self._build_quote_error(line_number)

    def split_text(self, text: str, line_number: int) -> tuple[Grid, str, int]:
        """Return the complete rows, the text of a row with an open quote, and its line number."""
        text += "" if text.endswith("\n") else "\n"
        # The extra line becomes an empty last row, unless it falls within a quoted cell.
        table = self._parse_text(self._regularize_text(text) + "\n", line_number)
        line_count = text.count("\n") if '"' in text else len(table) - 1
        grid = Grid(table[:-1], range(line_number, line_number + len(table) - 1))
        if len(table) == line_count + 1:
            return grid, "", line_number + line_count
        breaks = sum(
            np.nan_to_num(convert_to_numbers(pc.count_substring(cells, "\n"))) for cells in table
        )
        starts = line_number + compute_starts(np.asarray(breaks, np.int64) + 1)[:-1]
        if len(rows := self._find_merged_rows(table[:-1])):
            raise self._build_quote_error(starts[rows[0]])
        open_line_count = line_number + line_count - starts[-1]
        pending = "\n".join(text.rsplit("\n", open_line_count + 1)[-open_line_count - 1 :])
        return grid._replace(lines=starts[:-1]), pending, int(starts[-1])

    def _regularize_text(self, text: str) -> str:
        """Rewrite what Arrow has no option for: comments, and spaces that pad the cells."""
        if self._delimiter == " ":
            text = f"\n{text}".replace("\t", " ")
            while "  " in text:
                text = text.replace("  ", " ")
            text = text.replace("\n ", "\n").replace(" \n", "\n")[1:]
        has_comments = ("#" in text or "/" in text) and re.search("\n *(#|//)", f"\n{text}")
        if has_comments or (' "' in text and re.search(f'[\n{self._delimiter}] +"', text)):
            return self._irregular.sub(lambda match: match[1] or _quote_comment(match[0]), text)
        return text

    def _parse_text(self, text: str, line_number: int) -> Any:
        """Return a table of strings, with as many columns as the longest row needs."""
        content = pa.py_buffer(text.encode())
        width = self._width
        while True:
            long_rows: list[Any] = []
            table = arrow_csv.read_csv(
                content,
                arrow_csv.ReadOptions(
                    column_names=list(map(str, range(width))),
                    block_size=len(content) + 1,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    pad_short_rows=True,
                    invalid_row_handler=lambda row, rows=long_rows: rows.append(row) or "skip",
                ),
                # In a single column, null marks a blank line, which differs from the cell "".
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    default_column_type=pa.string(),
                    null_values=[""],
                    strings_can_be_null=self._delimiter == NO_DELIMITER,
                    quoted_strings_can_be_null=False,
                ),
            )
            if not long_rows:
                return table
            longest = max(long_rows, key=lambda row: row.actual_columns)
            padding_count = (longest.actual_columns - width) * len(table)
            width = longest.actual_columns
            if width > MAX_COLUMNS or padding_count > _MAX_PADDING_CELLS:
                raise InputError(
                    f"{self._display_name}, line {line_number + longest.number - 1:,}: the row has "
                    f"{width:,} cells; rows must have equal lengths, of at most {MAX_COLUMNS:,}"
                )

    def _find_merged_rows(self, table: Any) -> Any:
        """Return the rows with a cell in which a stray quote seems to have enclosed other rows."""
        delimiter = re.escape(self._delimiter)
        row_indices = [np.empty(0, np.int64)]
        for column in table.columns if self._width > 1 else ():
            cells = column.combine_chunks()
            lines = pc.list_slice(pc.split_pattern(cells, "\n"), 1)
            texts = lines.flatten()
            is_row = (
                convert_to_numbers(pc.count_substring(texts, self._delimiter)) == self._width - 1
            )
            number_pattern = rf"(^|{delimiter})\s*[-+]?[\d.,]+\s*({delimiter}|$)"
            is_row &= convert_to_mask(pc.match_substring_regex(texts, number_pattern))
            row_indices.append(convert_to_numbers(lines.value_parent_indices())[is_row])
            # If a later cell's opening quote closed this one, Arrow keeps its closing quote.
            is_reopened = pc.match_substring_regex(cells, f'{delimiter}.*\n[^"\n]*"$')
            row_indices.append(np.flatnonzero(convert_to_mask(is_reopened)))
        return np.sort(np.concatenate(row_indices))

    def _build_quote_error(self, line_number: int) -> InputError:
        return InputError(
            f"{self._display_name}, line {line_number:,}: a quote is not closed at the end of its "
            "cell; remove it, or quote the cell and write it twice"
        )


def _quote_comment(line: str) -> str:
    return f'"{COMMENT_PREFIX}{line.replace('"', "").lstrip("#/ ")}"'
