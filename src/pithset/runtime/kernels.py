"""The decorators that compile kernels.

Kernels are serial and release the GIL; `threads` distributes them over cores. They check no
bounds, so callers validate indices.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numba
from numpy.typing import NDArray

from pithset.runtime.cache import KernelCache
from pithset.runtime.interrupts import run_interruptibly

type Array = NDArray[Any]

# These LLVM flags allow reordered sums and fused multiply-adds, and ignore the sign of zero.
_REORDERING_FLAGS = {"reassoc", "contract", "nsz"}

if numba.config.DISABLE_JIT:
    raise ImportError(
        "pithset requires Numba's compiler, because its SIMD kernels cannot run in Python; "
        "unset NUMBA_DISABLE_JIT"
    )


def _compile_function[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # No kernel is called from C, and a wrapper for that would take time to compile.
    decorator = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    compiled = decorator(function)
    with suppress(RuntimeError):  # Without a writable cache directory, each process compiles.
        compiled._cache = KernelCache(function)  # As `enable_caching` does.
    # LLVM runs for seconds, and its callbacks into Python discard a KeyboardInterrupt.
    compiled._compile_for_args = partial(run_interruptibly, compiled._compile_for_args)
    return cast(Function, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, allowing SIMD to reorder its sums. NaN and inf keep their meaning."""
    return _compile_function(function, fastmath=_REORDERING_FLAGS)


def strict_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with IEEE arithmetic in the order written, as a certificate requires."""
    return _compile_function(function, fastmath=False)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into its callers, so that their loops can still be vectorized."""
    return _compile_function(function, fastmath={"contract"}, forceinline=True)


def inline_reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inline_kernel`, but allow SIMD to reorder the sums in `function`."""
    return _compile_function(function, fastmath=_REORDERING_FLAGS, forceinline=True)


def scalar_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` without reference counts, which dominate many short, branching calls.

    It can neither allocate an array nor return one.
    """
    return _compile_function(function, fastmath=False, _nrt=False)


def get_readonly_view(array: Array) -> Array:
    """Return a read-only view of `array`.

    The view protects the caller's data. Numba also compiles separate overloads for read-only and
    writable arrays, so passing only read-only ones saves compilation time.
    """
    view = array.view()
    view.flags.writeable = False
    return view
