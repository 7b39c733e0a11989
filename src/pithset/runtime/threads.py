"""Run kernels over fixed chunks, on a thread pool that exists for one public call.

Chunks depend only on the amount of work, and results are returned in order, so no result depends on
the number of threads. No pool outlives its call, which keeps `fork` safe.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import PathFinder
from itertools import islice
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController

from pithset.runtime.cpu_quota import count_available_cpus
from pithset.runtime.errors import InputError
from pithset.runtime.interrupts import check_cancellation, run_cancellable

# Work is measured in estimated nanoseconds. A smaller chunk is dominated by the transfer of the
# GIL, and a larger one delays Ctrl-C.
_MIN_CHUNK_WORK = 250_000
_MAX_CHUNK_WORK = 8_000_000
_TARGET_CHUNK_COUNT = 16  # Enough to balance the load between threads.

# The executor and its number of workers, which excludes the calling thread.
_active_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


@cache
def _get_blas_controller() -> Any:
    import scipy

    # Kernels call SciPy's BLAS, so it must be loaded to be limited. Importing the module that links
    # to it would import all of `scipy.linalg`, which takes longer than a small fit.
    spec = PathFinder.find_spec("cython_blas", [os.path.join(scipy.__path__[0], "linalg")])
    assert spec is not None
    ctypes.CDLL(spec.origin)
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """A reentrant context that limits BLAS to one thread, in the whole process."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._call_count = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._call_count == 0:
                self._limit.enter_context(_get_blas_controller().limit(limits=1))
            self._call_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._call_count -= 1
            if self._call_count == 0:
                self._limit.close()


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.reset)


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`. As in joblib, -1 is all cores and -2 all but one."""
    if n_jobs is None:
        n_jobs = -1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or a non-zero integer; got n_jobs={n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, count_available_cpus() + 1 + int(n_jobs))


@contextmanager
def use_thread_pool(n_jobs: int | None) -> Iterator[None]:
    """Let `map_tasks` and `map_chunks` use `n_jobs` threads inside this block."""
    worker_count = resolve_thread_count(n_jobs) - 1
    with _serial_blas, ThreadPoolExecutor(max(1, worker_count)) as pool:
        try:
            with _active_pool.set((pool, worker_count)):
                yield
        except SystemError as error:
            # Numba wraps a KeyboardInterrupt that arrives while a kernel returns an array.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            raise (cause if isinstance(cause, KeyboardInterrupt) else error) from None


def get_thread_count() -> int:
    """Return the number of threads available to `map_tasks`. No result may depend on it."""
    active_pool = _active_pool.get()
    return 1 if active_pool is None else 1 + active_pool[1]


def map_tasks[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task]
) -> list[Result]:
    """Return `function(task)` for each of `tasks`, in order. Nested maps run serially."""
    active_pool = _active_pool.get()
    if active_pool is None or len(tasks) < 2:
        return [_run_task(function, task) for task in tasks]
    pool, worker_count = active_pool
    pending = list(enumerate(tasks))[::-1]
    results: dict[int, Result] = {}

    def run_pending_tasks() -> None:
        try:
            while True:
                try:
                    index, task = pending.pop()
                except IndexError:
                    return
                results[index] = _run_task(function, task)
        finally:
            pending.clear()  # After an error or Ctrl-C, the other threads stop too.

    cancellation = threading.Event()
    with _active_pool.set(None):
        try:
            futures = [
                pool.submit(run_cancellable, cancellation, run_pending_tasks)
                for _ in range(min(worker_count, len(tasks) - 1))
            ]
            run_pending_tasks()
            for future in futures:
                if not future.cancel():
                    future.result()
        finally:
            cancellation.set()
    return [results[index] for index in range(len(tasks))]


def _run_task[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    check_cancellation()
    return function(task)


def prefetch_results[Result](results: Generator[Result]) -> Generator[Result]:
    """Yield `results`, computing each on another thread while the previous one is in use."""
    cancellation = threading.Event()
    with closing(results), ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(run_cancellable, cancellation, list, islice(results, 1))
            while batch := future.result():
                future = pool.submit(run_cancellable, cancellation, list, islice(results, 1))
                yield batch.pop()
        finally:
            cancellation.set()


def split_rows(row_count: int, row_work: float, min_rows: int = 1) -> list[slice]:
    """Split `range(row_count)` into chunks. `row_work` is the estimated nanoseconds per row."""
    work = min(max(row_count * row_work / _TARGET_CHUNK_COUNT, _MIN_CHUNK_WORK), _MAX_CHUNK_WORK)
    chunk_size = max(min_rows, int(work / row_work))
    starts = range(0, row_count, chunk_size)
    return [slice(start, min(start + chunk_size, row_count)) for start in starts]


def map_chunks[Result](
    function: Callable[[slice], Result], row_count: int, row_work: float
) -> list[Result]:
    """Return `function(rows)` for each slice `rows` from `split_rows`, in order."""
    return map_tasks(function, split_rows(row_count, row_work))
