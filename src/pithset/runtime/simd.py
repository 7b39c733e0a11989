"""Explicit SIMD operations, for use inside kernels only.

LLVM vectorizes plain loops, but keeps their accumulators in memory. A `Lanes` value stays in
registers across a loop. It spans two registers to hide latency, and LLVM can compile it for any
processor. Arrays must be two-dimensional and in C order.

Each operation is a Numba intrinsic: it receives a typing context, which callers omit, and the types
of its arguments. It returns its signature and a function that emits its LLVM code.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

# Numba's target, by which it also keys its cache, is the host unless NUMBA_CPU_* say otherwise.
_CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANE_BYTES = 128 if "+avx512f" in _CPU_FEATURES else 64
CACHE_LINE_BYTES = 64

# Numba's decorator has no type annotations.
_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    """The Numba type of a SIMD vector of `LANE_BYTES` bytes, with elements of type `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = LANE_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype} x {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, *index: Any) -> Any:
    """Emit a pointer to the vector that starts at `array[index]`."""
    view = context.make_array(array_type)(context, builder, array)
    pointer = cgutils.get_item_pointer(context, builder, array_type, view, index)
    return builder.bitcast(pointer, context.get_value_type(Lanes(array_type.dtype)).as_pointer())


def _emit_call(
    builder: Any, name: str, lanes: Lanes, return_type: Any, args: Any, suffix: str = ""
) -> Any:
    """Emit a call of the LLVM intrinsic `name`, in its variant for the float vector `lanes`."""
    name = f"llvm.{name}.v{lanes.count}f{lanes.dtype.bitwidth}{suffix}"
    function_type = ir.FunctionType(return_type, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _emit_splat(context: Any, builder: Any, lanes: Lanes, value_type: Any, value: Any) -> Any:
    """Emit a vector that has `value` in every lane."""
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, value_type, lanes.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)
    return builder.shuffle_vector(first, empty, zeros)


@_intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Load the vector that starts at `array[row, column]`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_address(context, builder, array, *args), align=1)

    return Lanes(array.dtype)(array, types.intp, types.intp), emit_code


@_intrinsic
def load_padded(_: Any, array: Any, row: Any, column: Any, padding: Any) -> Any:
    """Like `load`, but fill the lanes past the end of the row with `padding`."""
    lanes = Lanes(array.dtype)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = context.get_value_type(lanes)
        address = _emit_address(context, builder, array, *args[:3])
        view = context.make_array(array)(context, builder, args[0])
        remaining = builder.sub(builder.extract_value(view.shape, 1), args[2])
        is_full = builder.icmp_signed(">=", remaining, remaining.type(lanes.count))
        with builder.if_else(is_full) as branches:
            with branches[0]:
                full = builder.load(address, align=1)
                full_block = builder.block
            with branches[1]:
                bits = builder.sub(builder.shl(remaining.type(1), remaining), remaining.type(1))
                mask = builder.bitcast(
                    builder.trunc(bits, ir.IntType(lanes.count)),
                    ir.VectorType(cgutils.bool_t, lanes.count),
                )
                operands = [
                    address,
                    cgutils.int32_t(1),
                    mask,
                    _emit_splat(context, builder, lanes, padding, args[3]),
                ]
                padded = _emit_call(builder, "masked.load", lanes, vector_type, operands, ".p0")
                padded_block = builder.block
        result = builder.phi(vector_type)
        result.add_incoming(full, full_block)
        result.add_incoming(padded, padded_block)
        return result

    return lanes(array, types.intp, types.intp, padding), emit_code


@_intrinsic
def store(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Store `lanes`, starting at `array[row, column]`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _emit_address(context, builder, array, *args[:3]), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, Lanes(array.dtype)), emit_code


@_intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane, and the element type of `like`."""
    lanes = Lanes(like.dtype)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_splat(context, builder, lanes, value, args[1])

    return lanes(like, value), emit_code


@_intrinsic
def add_square(_: Any, total: Any, a: Any, b: Any) -> Any:
    """Return total + (a - b)^2."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        difference = builder.fsub(args[1], args[2])
        square = builder.fmul(difference, difference, flags=["contract"])
        return builder.fadd(args[0], square, flags=["contract"])

    return total(total, a, b), emit_code


@_intrinsic
def add_absolute(_: Any, total: Any, a: Any, b: Any) -> Any:
    """Return total + |a - b|."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        difference = builder.fsub(args[1], args[2])
        return builder.fadd(
            args[0], _emit_call(builder, "fabs", total, difference.type, [difference])
        )

    return total(total, a, b), emit_code


@_intrinsic
def select_if_less(_: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where a < b, and `if_false` in the others."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return if_true(a, b, if_true, if_false), emit_code


@_intrinsic
def add_pairs(_: Any, total: Any, a: Any, b: Any) -> Any:
    """Return total + a0 b0 + a1 b1, where each int32 lane of `a` and `b` is a pair of int16."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # LLVM recognizes this pattern, and emits one pmaddwd instruction on x86.
        count = total.count
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * count) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(x, narrow), wide) for x in args[1:]))
        masks = (ir.Constant(args[0].type, list(range(parity, 2 * count, 2))) for parity in (0, 1))
        sums = builder.add(*(builder.shuffle_vector(products, products, mask) for mask in masks))
        return builder.add(args[0], sums)

    return total(total, a, b), emit_code


@_intrinsic
def add_scaled(_: Any, total: Any, integers: Any, scale: Any) -> Any:
    """Return total + integers * scale, in floating point."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(builder.sitofp(args[1], args[0].type), args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return total(total, integers, scale), emit_code


@_intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    """Return a * b."""
    return a(a, b), lambda context, builder, signature, args: builder.fmul(*args)


@_intrinsic
def reduce_minimum(_: Any, lanes: Any) -> Any:
    """Return the minimum over `lanes`, none of which may be NaN."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        minimum = _emit_call(builder, "vector.reduce.fmin", lanes, args[0].type.element, args)
        minimum.fastmath.add("nnan")
        return minimum

    return lanes.dtype(lanes), emit_code


@_intrinsic
def reduce_sum(_: Any, lanes: Any) -> Any:
    """Return the sum over `lanes`, in an unspecified order."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        total = _emit_call(builder, "vector.reduce.fadd", lanes, element, [element(-0.0), *args])
        total.fastmath.add("reassoc")
        return total

    return lanes.dtype(lanes), emit_code


@_intrinsic
def compare_less_equal(_: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit i is set if a <= b in lane i."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *args), ir.IntType(a.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), emit_code


@_intrinsic
def find_first_set_bit(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return bits(bits), emit_code


@_intrinsic
def add_cache_line(_: Any, target: Any, target_row: Any, source: Any, source_row: Any) -> Any:
    """Add a row of `source` to a row of `target`. A row is `CACHE_LINE_BYTES` of integers."""
    bits = target.dtype.bitwidth
    pointer_type = ir.VectorType(ir.IntType(bits), CACHE_LINE_BYTES * 8 // bits).as_pointer()

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        column = context.get_constant(types.intp, 0)
        addresses = [
            builder.bitcast(_emit_address(context, builder, *array_and_row, column), pointer_type)
            for array_and_row in ((target, *args[:2]), (source, *args[2:]))
        ]
        total = builder.add(*(builder.load(address, align=1) for address in addresses))
        builder.store(total, addresses[0], align=1)
        return context.get_dummy_value()

    return types.none(target, types.intp, source, types.intp), emit_code


@_intrinsic
def prefetch(_: Any, array: Any, byte_offset: Any) -> Any:
    """Prefetch the cache line at `byte_offset` in `array`. An offset past the end is harmless."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(array)(context, builder, args[0]).data
        address = cgutils.pointer_add(builder, start, args[1], cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type] + 3 * [cgutils.int32_t])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for_reading, into_l2, as_data = map(cgutils.int32_t, (0, 2, 1))
        builder.call(function, [address, for_reading, into_l2, as_data])
        return context.get_dummy_value()

    return types.none(array, types.intp), emit_code
