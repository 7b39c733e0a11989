"""The external sort that groups rows by id."""

import numpy as np
import pyarrow as pa

from pithset.storage import external_sort
from pithset.storage.chunks import Chunk


def test_thread_count_fits_the_memory_limit(monkeypatch):
    thread_counts = []
    connect = external_sort._open_connection

    def record_thread_count(*arguments, **settings):
        thread_counts.append(settings["threads"])
        return connect(*arguments, **settings)

    monkeypatch.setattr(external_sort, "count_available_cpus", lambda: 64)
    monkeypatch.setattr(external_sort, "_open_connection", record_thread_count)
    chunk = Chunk(np.arange(4.0)[:, None], [pa.array(["b", "a", "b", "a"])])
    chunks = external_sort.sort_chunks_by_id(iter([chunk]), 1)
    assert np.concatenate([chunk.numbers[:, 0] for chunk in chunks]).tolist() == [1, 3, 0, 2]
    assert thread_counts == [2]
