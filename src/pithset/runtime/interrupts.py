"""Make Ctrl-C take effect during long native calls, and on worker threads.

Python raises KeyboardInterrupt only on the main thread, between native calls. Kernels therefore
do bounded work per call. A library call that cannot be divided runs on a background thread, and
worker threads poll a cancellation event.
"""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextvars import ContextVar, copy_context
from typing import Any

_POLL_INTERVAL_SECONDS = 0.05
# A smaller array is sorted before a user notices the delay.
_MIN_BACKGROUND_BYTES = 2_000_000

_cancellations: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancellations", default=())


def run_cancellable[Result](
    cancellation: threading.Event, function: Callable[..., Result], *arguments: Any
) -> Result:
    """Call `function`, in which `check_cancellation` raises once `cancellation` is set."""
    with _cancellations.set((*_cancellations.get(), cancellation)):
        return function(*arguments)


def check_cancellation() -> None:
    """Raise CancelledError if the thread that waits for this one was interrupted."""
    for cancellation in _cancellations.get():
        if cancellation.is_set():
            raise CancelledError


def run_interruptibly[Result](
    function: Callable[..., Result], *arguments: Any, **options: Any
) -> Result:
    """Call `function` on a background thread, and wait for it in a way that Ctrl-C ends.

    `function` must release the GIL. After an interrupt it still runs to its end, so it must not
    write to anything that the caller reads later.
    """
    future = Future[Result]()

    def run_function() -> None:
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    check_cancellation()
    try:
        threading.Thread(target=copy_context().run, args=(run_function,), daemon=True).start()
    except RuntimeError:  # The thread limit is reached, or the interpreter is shutting down.
        return function(*arguments, **options)
    return wait_for_result(future)


def apply_interruptibly[Result](
    function: Callable[..., Result], array: Any, *arguments: Any, **options: Any
) -> Result:
    """Like `run_interruptibly`, but start no thread if `array` is small enough to sort quickly."""
    if array.nbytes < _MIN_BACKGROUND_BYTES:
        return function(array, *arguments, **options)
    return run_interruptibly(function, array, *arguments, **options)


def wait_for_result[Result](future: Future[Result]) -> Result:
    """Return the result of `future`. Ctrl-C ends the wait, also on a worker thread."""
    while not wait([future], _POLL_INTERVAL_SECONDS).done:
        check_cancellation()
    return future.result()
