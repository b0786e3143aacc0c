"""Short float32 vectors for Numba kernels.

Numba vectorises long loops but not a handful of adjacent values, such as one cell's bins. `load`
reads those as one value, which takes `+`, `*`, `min` and `max` with a vector or a number.
LLVM maps any length onto the registers of the processor at hand. Offsets count elements from the
start of a contiguous array and, like all indices in a kernel, are not checked.

Each function here is a Numba intrinsic. It is given the types of its arguments, and returns its
signature with a function that emits the code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(_FLOAT, lanes)
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), vector.llvm.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array.flat[offset : offset + lanes]`; `lanes` is a constant."""
    if array.dtype != types.float32 or not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector), align=4)

    return vector(array, offset, lanes), emit


@intrinsic(prefer_literal=True)
def zeros(_: Any, lanes: Any) -> Any:
    """A vector of zeros; `lanes` is a constant."""
    vector = Vector(lanes.literal_value)
    return vector(lanes), lambda *_: vector.llvm(None)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`array.flat[offset : offset + lanes] = vector`."""
    if array.dtype != types.float32:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector), align=4)

    return types.void(array, offset, vector), emit


@intrinsic(prefer_literal=True)
def every(_: Any, vector: Any, first: Any, step: Any) -> Any:
    """`vector[first::step]`; `first` and `step` are constants."""
    picked = list(range(first.literal_value, vector.lanes, step.literal_value))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = ir.VectorType(_INDEX, len(picked))(picked)
        return builder.shuffle_vector(values[0], values[0], lanes)

    return Vector(len(picked))(vector, first, step), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        reduce = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(_FLOAT, [_FLOAT, vector.llvm]),
            f"llvm.vector.reduce.fadd.v{vector.lanes}f32",
        )
        return builder.call(reduce, [_FLOAT(0), values[0]], fastmath=("reassoc", "nsz"))

    return types.float32(vector), emit


def _define(function: Callable, instruction: Callable) -> None:
    """Let `function` take a vector on the left, and a vector or a number on the right."""

    @intrinsic
    def apply(_: Any, vector: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            left, right = values
            if other != vector:
                number = context.cast(builder, right, other, types.float32)
                first = builder.insert_element(vector.llvm(None), number, _INDEX(0))
                everywhere = ir.VectorType(_INDEX, vector.lanes)(None)
                right = builder.shuffle_vector(first, first, everywhere)
            return instruction(builder, left, right)

        return vector(vector, other), emit

    @overload(function)
    def _(left: Any, right: Any) -> Any:
        def on_vectors(left: Any, right: Any) -> Any:
            return apply(left, right)

        return on_vectors if isinstance(left, Vector) else None


_FUSE = ["contract"]
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
