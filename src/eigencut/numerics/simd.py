"""SIMD intrinsics, for the few loops that LLVM does not vectorize by itself.

Inside a kernel, `load_vector` and `broadcast_scalar` create vectors with a fixed number of lanes;
those of floats support +, - and *. LLVM lowers them to the instruction set of the processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# Up to this node count, per-node arrays fit in the CPU cache without prefetching.
PREFETCH_MIN_NODES = 50_000


def _define_intrinsic(definition: Callable[..., Any]) -> Any:
    """Register `definition` as a numba intrinsic. Callers omit its first parameter."""
    return intrinsic(prefer_literal=True)(definition)


class VectorType(types.Type):
    """The numba type of a SIMD vector of `lane_count` numbers."""

    def __init__(self, dtype: types.Number, lane_count: int) -> None:
        self.dtype, self.lane_count = dtype, lane_count
        super().__init__(f"Vector({dtype} x {lane_count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        scalar = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(scalar, vector.lane_count))


def _register_operator(operation: Callable[..., Any], instruction: str) -> None:
    """Implement the binary `operation` on two vectors of one type by an LLVM `instruction`."""
    type_callable(operation)(
        lambda _: lambda a, b: a if isinstance(a, VectorType) and a == b else None
    )
    lower_builtin(operation, VectorType, VectorType)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args, flags=["contract"])
    )


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")


def _emit_pointer(context: Any, builder: Any, array: Any, args: Any, vector: VectorType) -> Any:
    """Emit a `vector` pointer to the element at flat offset `args[1]` of the array `args[0]`."""
    data = context.make_array(array)(context, builder, args[0]).data
    pointer_type = context.get_value_type(vector).as_pointer()
    return builder.bitcast(builder.gep(data, [args[1]]), pointer_type)


@_define_intrinsic
def load_vector(_: Any, array: Any, offset: Any, size: Any) -> Any:
    """Load from a flat `offset` of a C-contiguous `array`. `size` is a lane count or a vector."""
    lane_count = size.lane_count if isinstance(size, VectorType) else size.literal_value
    vector = VectorType(array.dtype, lane_count)

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, array, args, vector), align=4)

    return vector(array, types.intp, size), emit_ir


@_define_intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store `vector` at a flat `offset` of a C-contiguous `array`."""

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _emit_pointer(context, builder, array, args, vector), align=4)

    return types.void(array, types.intp, vector), emit_ir


@_define_intrinsic
def prefetch_element(_: Any, array: Any, offset: Any) -> Any:
    """Prefetch the element at a flat `offset` of `array` into the CPU cache."""

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> None:
        byte_pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [byte_pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        address = _emit_pointer(context, builder, array, args, VectorType(array.dtype, 1))
        builder.call(function, [builder.bitcast(address, byte_pointer), flag(0), flag(3), flag(1)])

    return types.void(array, types.intp), emit_ir


@_define_intrinsic
def broadcast_scalar(_: Any, value: Any, like: Any) -> Any:
    """Return a vector of the same type as `like`, with `value` in every lane."""

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = builder.insert_element(args[1], args[0], ir.IntType(32)(0))
        zero_indices = ir.VectorType(ir.IntType(32), like.lane_count)(None)
        return builder.shuffle_vector(vector, vector, zero_indices)

    return like(like.dtype, like), emit_ir


@_define_intrinsic
def select_where_less(_: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    """Return the lane-wise equivalent of ``np.where(left < right, if_less, otherwise)``."""

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return left(left, right, if_less, otherwise), emit_ir


@_define_intrinsic
def add_pair_products(_: Any, totals: Any, left: Any, right: Any) -> Any:
    """Add to each int32 of `totals` the dot product of the int16 pairs in `left` and `right`.

    With AVX2 this is `vpmaddwd`, which multiplies twice as many values as a float32 instruction.
    """

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        count, word = 2 * totals.lane_count, ir.IntType(32)
        halves = (builder.bitcast(arg, ir.VectorType(ir.IntType(16), count)) for arg in args[1:])
        products = builder.mul(*(builder.sext(half, ir.VectorType(word, count)) for half in halves))
        even, odd = (
            builder.shuffle_vector(products, products, args[0].type(list(range(first, count, 2))))
            for first in (0, 1)
        )
        return builder.add(args[0], builder.add(even, odd))

    return totals(totals, left, right), emit_ir


@_define_intrinsic
def convert_to_floats(_: Any, integers: Any) -> Any:
    """Return the float32 values of a vector of `integers`."""
    vector = VectorType(types.float32, integers.lane_count)

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(vector))

    return vector(integers), emit_ir


@_define_intrinsic
def shift_lanes(_: Any, vector: Any, next_vector: Any) -> Any:
    """Return `vector` without its first lane, followed by the first lane of `next_vector`."""

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        index_type = ir.VectorType(ir.IntType(32), vector.lane_count)
        return builder.shuffle_vector(*args, index_type(list(range(1, vector.lane_count + 1))))

    return vector(vector, next_vector), emit_ir


@_define_intrinsic
def compute_less_mask(_: Any, left: Any, right: Any) -> Any:
    """Return an integer mask whose bit i is set if ``left[i] < right[i]``."""

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(left.lane_count))
        return builder.zext(mask, ir.IntType(64))

    return types.int64(left, right), emit_ir


@_define_intrinsic
def count_set_bits(_: Any, mask: Any) -> Any:
    """Return the number of set bits of `mask`."""

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit_ir


@_define_intrinsic
def count_trailing_zeros(_: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit of `mask`, which must not be zero."""

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit_ir
