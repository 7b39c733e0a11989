"""Notices and progress bars on standard error."""

import sys
from threading import RLock
from typing import Any

from numba.core import event


def escape_text(text: object) -> str:
    """Escape unprintable characters, so that input data cannot control the terminal."""
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in str(text)
    )


def print_notice(message: object) -> None:
    print(f"pithset: {escape_text(message)}", file=sys.stderr, flush=True)


def create_progress_bar(row_count: int) -> Any:
    """Return a progress bar for reading, which appears only on a terminal and after a second."""
    from tqdm import tqdm

    tqdm.set_lock(RLock())  # The default is a semaphore, which a signal would leak.
    return tqdm(
        desc="reading",
        total=row_count,
        unit=" rows",
        unit_scale=True,
        delay=1,
        leave=False,
        disable=None,
    )


class CompileNotice(event.Listener):  # type: ignore[misc]
    """Prints one notice when Numba first compiles a kernel."""

    _has_printed = False

    def on_start(self, _: object) -> None:
        if not self._has_printed:
            self._has_printed = True
            print_notice("compiling for this machine; later runs reuse the result")

    def on_end(self, _: object) -> None:
        """Do nothing. The base class requires this method."""
