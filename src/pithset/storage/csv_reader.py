"""The reader of delimited text."""

from collections.abc import Generator
from itertools import islice
from pathlib import Path

from pithset.runtime.threads import prefetch_results
from pithset.storage import text_files
from pithset.storage.grid import NO_DELIMITER, Grid
from pithset.storage.grid_reader import GridReader, ReadOptions
from pithset.storage.header_detection import is_single_column
from pithset.storage.tokenizer import Tokenizer

# The layout is detected from the first lines, up to either limit.
_HEAD_LINES = 500
_HEAD_LENGTH = 200_000
_MIN_HEAD_LINES = 8
# In these formats, the columns after x, y and z are colors, intensities or normals.
_POINT_CLOUD_SUFFIXES = {".xyz", ".xyzn", ".xyzrgb", ".pts"}


class CsvReader(GridReader):
    """Reads every cell as text, so that no type is inferred from the first rows."""

    position_noun = "line"

    def __init__(self, path: Path, display_name: str, options: ReadOptions) -> None:
        self._path = path
        self._encoding, self.estimated_row_count = text_files.scan_file(path, display_name)
        head = self._read_head(display_name)
        delimiter = text_files.detect_delimiter(head)
        grid = Tokenizer(display_name, delimiter).split_text(head, 1)[0]
        if options.has_header is not False and is_single_column(grid, delimiter):
            delimiter = NO_DELIMITER
            grid = Tokenizer(display_name, delimiter).split_text(head, 1)[0]
        super().__init__(grid, display_name, delimiter, options)
        if self._encoding == "cp1252":
            self.add_note("decoded as cp1252")
        is_point_cloud = _POINT_CLOUD_SUFFIXES.intersection(map(str.lower, path.suffixes))
        if is_point_cloud and not self.has_header and len(self.column_names) > 3:
            self.column_names = ("x", "y", "z", *self.column_names[3:])

    def _read_head(self, display_name: str) -> str:
        lines: list[str] = []
        length = 0
        with text_files.open_text(self._path, self._encoding) as file:
            while len(lines) < (_HEAD_LINES if length < _HEAD_LENGTH else _MIN_HEAD_LINES) and (
                line := text_files.read_line(file, display_name)
            ):
                lines.append(line)
                length += len(line)
        return "".join(lines)

    def _read_grids(self, first_line: int) -> Generator[Grid]:
        splitter = Tokenizer(self.display_name, self._delimiter, self._stored_width)
        with text_files.open_text(self._path, self._encoding) as file:
            for _ in islice(file, first_line - 1):
                pass
            yield from prefetch_results(splitter.read_grids(file, first_line))
