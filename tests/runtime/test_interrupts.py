"""Ctrl-C in the library."""

import os
import signal
import threading
import time

import numpy as np
import pyarrow as pa
import pytest

import pithset as ps
from pithset.runtime.interrupts import run_interruptibly
from pithset.runtime.threads import map_tasks, prefetch_results, use_thread_pool
from pithset.storage.external_sort import sort_chunks_by_id
from pithset.storage.tables import Chunk

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

TIMEOUT = 60


def test_library_installs_no_signal_handler(monkeypatch):
    monkeypatch.delattr(signal, "signal")
    assert ps.cost([1.0, 5.0], [2.0]) == 4
    monkeypatch.undo()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_interrupt_cancels_nested_tasks_on_other_threads():
    started = threading.Event()
    finished_tasks = []

    def run_task(index):
        if threading.current_thread() is threading.main_thread():
            assert started.wait(TIMEOUT)
            raise KeyboardInterrupt
        started.set()
        map_tasks(time.sleep, [0.01] * 1000)
        finished_tasks.append(index)

    with pytest.raises(KeyboardInterrupt), use_thread_pool(2):
        map_tasks(run_task, range(2))
    assert not finished_tasks


def test_closing_a_prefetch_does_not_wait_for_a_blocked_call():
    release = threading.Event()
    results = []

    def generate_results():
        yield 1
        results.append(run_interruptibly(release.wait, TIMEOUT))

    prefetched = prefetch_results(generate_results())
    assert next(prefetched) == 1
    prefetched.close()
    release.set()
    assert not results


def test_interrupt_during_the_external_sort_raises_keyboard_interrupt():
    ids = pa.array(np.random.default_rng(0).permutation(500_000)).cast(pa.string())
    timer = threading.Timer(0.03, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])

    def generate_chunks():
        yield Chunk(np.zeros((len(ids), 1)), [ids])
        timer.start()

    def sort_until_interrupted():
        list(sort_chunks_by_id(generate_chunks(), 1))
        time.sleep(TIMEOUT)  # In case the sort ends before the signal.

    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sort_until_interrupted()
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
