"""An external sort with DuckDB, which groups the rows that share an id."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pithset.data.arrow_columns import convert_to_numbers
from pithset.runtime.cpu_quota import count_available_cpus
from pithset.runtime.interrupts import check_cancellation, wait_for_result
from pithset.runtime.temporary import create_temporary_directory
from pithset.storage.chunks import Chunk

_BATCH_ROWS = 500_000
_MEMORY_LIMIT_MB = 300
_MEMORY_PER_THREAD_MB = 125  # DuckDB's documented minimum. With less, a sort runs out of memory.


def sort_chunks_by_id(chunks: Iterator[Chunk], numeric_count: int) -> Iterator[Chunk]:
    """Yield the rows of `chunks`, stably sorted by id, with each id in a single chunk.

    Each chunk has `numeric_count` numeric columns, and the ids as its first text column.
    """
    thread_count = min(count_available_cpus(), _MEMORY_LIMIT_MB // _MEMORY_PER_THREAD_MB)
    with (
        create_temporary_directory() as directory,
        _open_connection(
            f"{directory}/rows.duckdb", memory_limit=f"{_MEMORY_LIMIT_MB}MB", threads=thread_count
        ) as connection,
    ):
        connection.execute("PRAGMA disable_checkpoint_on_shutdown")  # The file is discarded.
        row_count = 0
        for chunk in chunks:
            check_cancellation()
            columns = [*chunk.numbers.T.astype(float), chunk.texts[0].cast(pa.string())]
            batch = pa.table(columns, names=[f"c{index}" for index in range(numeric_count + 1)])
            relation = connection.from_arrow(batch)
            (relation.insert_into if row_count else relation.create)("rows")
            row_count += len(batch)
        pending: Any = None
        query = f"SELECT * FROM rows ORDER BY c{numeric_count}, rowid"
        for batch in _read_batches(connection, query) if row_count else ():
            pending = batch if pending is None else pa.concat_batches([pending, batch])
            # The rows of the last id are kept back, because the next batch may have more.
            if last_id_start := pc.index(
                pending.column(numeric_count), pending.column(numeric_count)[-1]
            ).as_py():
                yield _build_chunk(pending[:last_id_start].columns, numeric_count)
                pending = pending[last_id_start:]
        if pending is not None:
            yield _build_chunk(pending.columns, numeric_count)


def _open_connection(database: str, **settings: Any) -> duckdb.DuckDBPyConnection:
    """Return a connection that downloads no extensions and prints no progress bar."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(database, config=offline | settings)
    return connection.execute("SET enable_progress_bar = false")


def _build_chunk(columns: list[Any], numeric_count: int) -> Chunk:
    numbers = np.column_stack(list(map(convert_to_numbers, columns[:numeric_count])))
    return Chunk(numbers, columns[numeric_count:])


def _read_batches(connection: Any, query: str) -> Iterator[Any]:
    """Yield the result of `query`. An interrupt cancels the sort that precedes its first batch."""
    reader = _run_query(connection, connection.sql(query).to_arrow_reader, _BATCH_ROWS)
    while (batch := _run_query(connection, next, reader, None)) is not None:
        yield batch


def _run_query(connection: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`. After Ctrl-C, abort it, because a busy `connection` cannot be closed."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function, *arguments)
        try:
            return wait_for_result(future)
        finally:
            while not future.done():
                connection.interrupt()
                wait([future], 0.01)
