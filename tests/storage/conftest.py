"""The fixture through which the tests of every file format read tables."""

import pytest

from pithset.storage.chunks import NumberColumn, TextColumn
from pithset.storage.format_detection import TableOpener
from pithset.storage.grid_reader import ReadOptions


@pytest.fixture
def read_table(tmp_path):
    """Return a function that reads a file in `tmp_path`, after writing any `content` to it.

    The function returns the rows of the number columns, and the cells of the text columns. The
    default file name has brackets, which a reader must not treat as a glob pattern.
    """

    def read_columns(content=None, numbers=("x", "y"), texts=("id",), name="t[1].csv", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = TableOpener(tmp_path, ReadOptions(**options)).open(str(path))
        chunks = list(table.read_chunks([*map(NumberColumn, numbers)], [*map(TextColumn, texts)]))
        rows = [row for chunk in chunks for row in chunk.numbers.tolist()]
        cells = [cell for chunk in chunks for column in chunk.texts for cell in column.to_pylist()]
        return rows, cells

    return read_columns
