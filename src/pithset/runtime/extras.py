"""Optional dependencies."""

from importlib import import_module
from typing import Any


def import_optional(module: str, extra: str) -> Any:
    """Import `module`, or raise an ImportError that says how to install `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"the module {error.name!r} is not installed; it is in pithset's {extra!r} extra. "
            f'In a clone of pithset, run: pip install ".[{extra}]"'
        ) from None
