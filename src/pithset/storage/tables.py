"""The interface of the table readers, which yield validated chunks of rows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from gzip import BadGzipFile
from zlib import error as ZlibError

import numpy as np
import pyarrow as pa

from pithset.data.checks import MAX_EXACT_INTEGER
from pithset.data.column_roles import Columns, Schema, format_names
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.storage import blocks
from pithset.storage.blocks import Block
from pithset.storage.cell_checks import (
    CellError,
    DurationUnitCheck,
    check_block,
    check_exact_numbers,
)
from pithset.storage.chunks import (
    Chunk,
    NumberColumn,
    TextColumn,
    concatenate_chunks,
)
from pithset.storage.decimal_marks import DecimalMarks

MAX_COLUMNS = 100_000
_MAX_CHUNK_CELLS = 3_200_000  # About 25 MB of float64.
_TEXT_CELL_COST = 16  # The memory of a text cell, in numeric cells.
_MAX_LISTED_COLUMNS = 8
_MIN_SERIAL_FRACTION = 0.8


class TableReader(Schema, ABC):
    """A table in a file, which can be read repeatedly.

    Attributes
    ----------
    estimated_row_count : int
        Exact for binary formats, and the line count for text.
    row_count : int
        The number of data rows in the last pass, including any that were skipped.
    notes : list of str
        Messages for the user, such as which lines were skipped.
    skips_missing : bool
        Whether to skip the rows that lack a coordinate.
    requires_exact_numbers : bool
        Whether to reject values that float64 would round, other than decimal fractions.
    is_temporary_copy : bool
        Whether the reader needs a file that only this machine has.
    """

    estimated_row_count: int
    row_count = 0
    skips_missing = False
    requires_exact_numbers = False
    is_temporary_copy = False
    is_preselected = False
    position_noun = "row"
    _exact_limit = MAX_EXACT_INTEGER  # Values of a smaller magnitude are never rounded.

    def __init__(self, display_name: str, decimal: str | None = None) -> None:
        super().__init__((), display_name)
        self.notes: list[str] = []
        self._decimal_marks = DecimalMarks(decimal)

    @abstractmethod
    def _read_blocks(
        self, number_indices: list[int], cell_indices: list[int], block_rows: int
    ) -> Generator[Block]:
        """Yield the columns with these indices, in blocks of about `block_rows` rows."""

    @abstractmethod
    def get_sample_numbers(self, names: Columns) -> Array:
        """Return the first values of the numeric columns `names`, with NaN for any other cell."""

    def split_shards(self) -> list[TableReader]:
        """Return readers for disjoint ranges of rows, which can run independently."""
        return [self]

    def add_note(self, message: str) -> None:
        self.notes = list(dict.fromkeys([*self.notes, f"{self.display_name}: {message}"]))

    def format_selection(self, names: Sequence[str]) -> str:
        suffix = ",..." if len(names) > _MAX_LISTED_COLUMNS else ""
        selection = ",".join(names[:_MAX_LISTED_COLUMNS]) + suffix
        return (
            f"--columns {selection!r}"
            if re.search(r"[^\w,.]", selection)
            else f"--columns {selection}"
        )

    def format_metric(self, name: str) -> str:
        return f"--metric {name}"

    def find_code_columns(self, names: Columns) -> Columns:
        """Return the columns of integers that mostly step by 0 or 1, like serial numbers."""
        values = self.get_sample_numbers(names).astype(np.float64)
        if len(values) < 3:
            return ()
        with np.errstate(invalid="ignore"):
            steps = np.diff(values, axis=0)
            is_serial = ((values % 1 == 0) & (values >= 0)).all(axis=0) & (steps == 1).any(axis=0)
        is_serial &= np.isin(steps, (0, 1)).mean(axis=0) > _MIN_SERIAL_FRACTION
        return tuple(names[index] for index in np.flatnonzero(is_serial))

    def read_numbers(self, name: str) -> Array:
        """Return all values of a column, with NaN or -inf for a cell that is not a number."""
        column = NumberColumn(name, -np.inf, np.inf, is_optional=True)
        return concatenate_chunks(self.read_chunks([column]), self.display_name).numbers[:, 0]

    def read_chunks(
        self, numbers: Sequence[NumberColumn], texts: Sequence[TextColumn] = ()
    ) -> Generator[Chunk]:
        """Yield the requested columns. Raise InputError with the position of an invalid cell."""
        skipped_positions: list[Array] = []
        try:
            with convert_read_errors(self.display_name):
                for block in self._convert_blocks(numbers, texts):
                    self.row_count = int(block.rows[-1]) + 1
                    if self.skips_missing:
                        block = blocks.drop_missing_rows(block, numbers, skipped_positions)
                    if len(block.rows):
                        check_block(block, numbers, texts)
                        yield Chunk(block.numbers, block.cells, block.rows)
        except CellError as error:
            raise InputError(f"{self.display_name}, {self.position_noun} {error}") from None
        if skipped_positions:
            self._note_skipped_rows(np.concatenate(skipped_positions), "without coordinates")

    def _convert_blocks(
        self, numbers: Sequence[NumberColumn], texts: Sequence[TextColumn]
    ) -> Iterator[Block]:
        block_rows = max(1000, _MAX_CHUNK_CELLS // (len(numbers) + _TEXT_CELL_COST * len(texts)))
        packed = [column for column in numbers if column.packing]
        plain = numbers[len(packed) :]
        names = [column.name for column in plain]
        cell_names = [column.name for column in texts] + [column.name for column in packed[:1]]
        cell_names += names if self.requires_exact_numbers else []
        indices = list(map(self.find_column, names)), list(map(self.find_column, cell_names))
        unit_check = DurationUnitCheck(plain)
        for block in self._read_blocks(*indices, block_rows):
            block = blocks.parse_numbers(block, plain, self._decimal_marks, self.display_name)
            unit_check.check_block(block)
            if self.requires_exact_numbers:
                check_exact_numbers(block, plain, self._exact_limit)
            if packed:
                block = blocks.unpack_points(block, packed, block.cells[len(texts)])
            yield blocks.convert_texts(block, texts)

    def _note_skipped_rows(self, positions: Array, description: str) -> None:
        noun = "row" if len(positions) == 1 else "rows"
        self.add_note(
            f"skipped {len(positions):,} {noun} {description}, at {self.position_noun} "
            f"{format_names(positions)}"
        )


@contextmanager
def convert_read_errors(display_name: str, *other_types: type[Exception]) -> Iterator[None]:
    """Report a library's exception about a damaged file as an InputError."""
    error_types = OSError, EOFError, UnicodeError, BadGzipFile, ZlibError, pa.ArrowException
    try:
        yield
    except InputError, ImportError, MemoryError:
        raise
    except (*error_types, *other_types) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{display_name} cannot be read: {reason[:300]}") from None
