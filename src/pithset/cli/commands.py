"""Dispatch a command."""

import warnings
from argparse import Namespace
from contextlib import ExitStack

from numba.core import event

from pithset.cli import cluster_commands, compile_command, coreset_commands, cover_command
from pithset.cli.console import CompileNotice, print_notice
from pithset.cli.outputs import check_outputs
from pithset.cli.reports import Report
from pithset.cli.settings import Settings
from pithset.runtime.errors import InputError
from pithset.runtime.extras import import_optional
from pithset.runtime.temporary import create_temporary_directory
from pithset.runtime.threads import use_thread_pool
from pithset.storage.format_detection import TableOpener, expand_patterns, get_file_identity
from pithset.storage.grid_reader import ReadOptions

_COMMANDS = {
    "cluster": cluster_commands.run_cluster,
    "cover": cover_command.run_cover,
    "lines": cluster_commands.run_cluster,
    "assign": cluster_commands.run_assign,
    "coreset": coreset_commands.run_coreset,
    "coreset1d": coreset_commands.run_coreset1d,
    "merge": coreset_commands.run_merge,
    "info": coreset_commands.run_info,
    "compile": compile_command.run_compile,
}


def run_command(options: Namespace) -> None:
    """Run a command with its thread pool, temporary directory and Dask client, then report."""
    settings = Settings(**vars(options))
    report = Report()
    settings.files = expand_patterns(settings.files)
    if not settings.id and (settings.prob or settings.normalize or settings.unassigned):
        raise InputError("--prob, --normalize and --unassigned require --id")
    _check_sheet(settings)
    check_outputs(settings)
    with ExitStack() as stack:
        stack.enter_context(event.install_listener("numba:compile", CompileNotice()))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: print_notice(message)
        if settings.scheduler:
            client_class = import_optional("dask.distributed", "dask").Client
            stack.enter_context(client_class(settings.scheduler, timeout=10))
        stack.enter_context(use_thread_pool(None))
        temporary_directory = stack.enter_context(create_temporary_directory())
        read_options = ReadOptions(settings.decimal, settings.sheet, settings.keep_totals)
        opener = TableOpener(temporary_directory, read_options, settings.skip_missing)
        _COMMANDS[settings.command](settings, opener, report)
    report.print_output(as_json=settings.json)


def _check_sheet(settings: Settings) -> None:
    """Raise if --sheet would select the same table as both the items and the sites or clients."""
    inputs = set(map(get_file_identity, settings.files))
    for name in settings.auxiliary_files if settings.sheet else ():
        if get_file_identity(name) in inputs:
            raise InputError(
                f"--sheet {settings.sheet} would apply to {name} twice; name each sheet, as in "
                f"{name}#{settings.sheet}"
            )
