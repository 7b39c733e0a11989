"""Streams and estimators under threads, interrupts and forks."""

import copy
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import Future

import numpy as np
import pytest

import pithset as ps
from pithset.sklearn import KMedian

TIMEOUT = 120  # Reached only after a deadlock.
BATCH = np.random.default_rng(0).random((200, 1))
parametrize_stream_type = pytest.mark.parametrize(
    "create_stream",
    [lambda: ps.Stream(2, 40, n_jobs=1), lambda: ps.Stream1D("convex", 0.1, n_jobs=1)],
    ids=["Stream", "Stream1D"],
)
pytestmark = pytest.mark.usefixtures("small_leaves", "frequent_thread_switches")


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def start_thread(function, repetition_count=1):
    """Return the future of a daemon thread, which cannot block the exit after a deadlock."""
    future = Future()

    def run_function():
        try:
            future.set_result([function() for _ in range(repetition_count)])
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future


def run_concurrently(functions, repetition_count):
    for future in [start_thread(function, repetition_count) for function in functions]:
        future.result(TIMEOUT)


def assert_weight_equals_count(stream):
    assert stream.coreset().weights.sum() == pytest.approx(stream.count)


@parametrize_stream_type
def test_concurrent_updates_and_merges_lose_no_rows(create_stream):
    stream = create_stream()
    shard = create_stream().update(BATCH)
    run_concurrently([lambda: stream.update(BATCH), lambda: stream.merge(shard)] * 2, 10)
    assert stream.count == 40 * len(BATCH)
    assert_weight_equals_count(stream)


@parametrize_stream_type
def test_snapshots_during_updates_are_consistent(create_stream, tmp_path):
    stream = create_stream().update(BATCH)

    def check_snapshots():
        stream.save(tmp_path / "stream.pith")
        assert_weight_equals_count(ps.load(tmp_path / "stream.pith"))
        assert_weight_equals_count(pickle.loads(pickle.dumps(stream)))
        assert_weight_equals_count(copy.deepcopy(stream))

    run_concurrently([lambda: [stream.update(BATCH) for _ in range(8)], check_snapshots] * 2, 4)


@parametrize_stream_type
def test_opposite_merges_do_not_deadlock(create_stream):
    streams = [create_stream().update(BATCH) for _ in range(2)]
    first, second = streams
    run_concurrently([lambda: first.merge(second), lambda: second.merge(first)], 8)
    for stream in streams:
        assert_weight_equals_count(stream)


@parametrize_stream_type
def test_interrupt_at_any_line_leaves_stream_consistent(create_stream):
    stream = create_stream().update(BATCH)
    remaining_count = 0

    def interrupt_at_line(frame, event, argument):
        nonlocal remaining_count
        if not frame.f_code.co_filename.endswith(
            ("streams.py", "stream1d.py", "stream.py", "tree.py")
        ):
            return None
        # `update` is skipped: a tracer, unlike a signal, can raise just before `__exit__`.
        if event == "line" and frame.f_code.co_name != "update":
            remaining_count -= 1
            if remaining_count == 0:
                raise KeyboardInterrupt
        return interrupt_at_line

    previous_tracer = sys.gettrace()
    for line_count in range(1, 1000):
        remaining_count = line_count
        clone = copy.copy(stream)
        sys.settrace(interrupt_at_line)
        try:
            clone.update(BATCH)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(previous_tracer)
        assert_weight_equals_count(clone)
    assert clone.count == 2 * len(BATCH)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_child_process_can_update_after_fork_during_update():
    stream = ps.Stream(2, 1000).update(BATCH)
    has_started = threading.Event()
    may_finish = threading.Event()

    class BlockingBatch:
        def __array__(self, dtype=None, copy=None):
            has_started.set()
            may_finish.wait(TIMEOUT)
            return BATCH

    future = start_thread(lambda: stream.update(BlockingBatch()))
    assert has_started.wait(TIMEOUT)
    child = multiprocessing.get_context("fork").Process(
        target=stream.update, args=[BATCH], daemon=True
    )
    child.start()
    child.join(TIMEOUT)
    may_finish.set()
    future.result(TIMEOUT)
    assert child.exitcode == 0


def test_concurrent_partial_fits_lose_no_batches():
    model = KMedian(4, n_jobs=1)
    offsets = [0, 100, 200, 300]
    run_concurrently([lambda x=offset: model.partial_fit(BATCH + x) for offset in offsets], 1)
    assert np.sort(model.cluster_centers_[:, 0]) == pytest.approx(offsets, abs=1)
