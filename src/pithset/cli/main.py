"""The entry point. It imports NumPy and Numba only after the arguments have been parsed."""

import errno
import gc
import io
import os
import shlex
import signal
import sys
import threading
from collections.abc import Sequence

from pithset.cli.options import build_parser
from pithset.runtime.errors import InputError
from pithset.runtime.temporary import remove_temporary_paths


def run_script() -> int:
    """Run `main` with process-wide settings for signals and garbage collection."""
    # Imports create many objects and no garbage. Scanning them takes a fifth of a short run.
    gc.set_threshold(1_000_000)
    _install_signal_handlers()
    status = main()
    gc.freeze()  # Skips the collection at exit.
    return status


def _install_signal_handlers() -> None:
    """On SIGINT, SIGTERM or SIGHUP, remove temporary paths and exit with 128 + the signal number.

    A Python handler runs only when the main thread returns from native code, such as a blocked
    read of standard input. Another thread therefore does the work, woken through a pipe.
    """
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    signal.set_wakeup_fd(write_descriptor)

    def exit_on_signal() -> None:
        signal_number = os.read(read_descriptor, 1)[0]
        remove_temporary_paths()
        os._exit(128 + signal_number)

    exit_thread = threading.Thread(target=exit_on_signal, daemon=True)
    exit_thread.start()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP.
        if number and signal.getsignal(number) != signal.SIG_IGN:  # As set by nohup.
            # The main thread blocks, so that it creates no more files.
            signal.signal(number, lambda *_: exit_thread.join())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for an error, or 128 + a signal number."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = build_parser().parse_args(arguments)
    options.command_line = shlex.join(["pithset", *arguments])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from pithset.cli.commands import run_command

        run_command(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes standard output at exit, which would raise the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # SIGPIPE.
    except KeyboardInterrupt:
        return 130  # SIGINT.
    except (InputError, ImportError) as error:
        return _report_error(str(error))
    except OSError as error:
        if error.errno == errno.ENOSPC and not error.filename:
            return _report_error(
                "no space left in the temporary directory (TMPDIR), or for standard output"
            )
        return _report_error(
            f"{error.filename}: {error.strerror}" if error.filename else str(error)
        )
    except MemoryError:
        return _report_error("out of memory")
    return 0


def _report_error(message: str) -> int:
    print(f"pithset: error: {message}", file=sys.stderr)
    return 2
