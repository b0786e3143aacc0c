"""Short vectors for Numba kernels.

Numba vectorises long loops but not a handful of adjacent values, such as one cell's bins. `load`
reads those as one value, which takes arithmetic, `min`, `max` and `<` with a number or with another
vector of its kind. Unlike Numba's own numbers it keeps its type, so 16-bit sums stay 16 bits wide.
Offsets count elements from the start of a contiguous array and, like all indices in a kernel, are
not checked.

A vector is held in pieces whose lengths are powers of two. LLVM maps those onto the registers of
the processor at hand, but it would carry any other length through a loop one number at a time.

Each function here is a Numba intrinsic. It is given the types of its arguments, and returns its
signature with a function that emits the code.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

REGISTER = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8  # floats in one

_INDEX = ir.IntType(32)
_DATA_FOR_L2 = 0, 2, 1  # what `llvm.prefetch` takes: to read, into the second cache, and not code


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.pieces: list[range] = []  # the lanes in each, longest first
        start = 0
        while start < lanes:
            length = 2 ** ((lanes - start).bit_length() - 1)
            self.pieces.append(range(start, start + length))
            start += length
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        number = manager.lookup(vector.dtype).get_value_type()
        pieces = [ir.VectorType(number, len(piece)) for piece in vector.pieces]
        super().__init__(manager, vector, ir.LiteralStructType(pieces))


def _shuffled(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """These lanes of two pieces, end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(list(lanes)))


def _pieces(context: Any, builder: Any, value: Any, kind: Any, like: Vector) -> list:
    """The pieces of a vector, or of a number that fills every lane of one."""
    if isinstance(kind, Vector):
        return cgutils.unpack_tuple(builder, value, len(kind.pieces))
    number = context.cast(builder, value, kind, like.dtype)
    one = builder.insert_element(ir.VectorType(number.type, 1)(None), number, _INDEX(0))
    return [_shuffled(builder, one, one, [0] * len(piece)) for piece in like.pieces]


def _addresses(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> list:
    """Where each piece lies, if the first two arguments are an array and an offset."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    start = builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.intp)])
    return [
        builder.bitcast(builder.gep(start, [_INDEX(piece.start)]), kind.as_pointer())
        for piece, kind in zip(vector.pieces, context.get_value_type(vector), strict=True)
    ]


def _lane_by_lane(instruction: Callable) -> Callable:
    """Emit `instruction` for each piece of the arguments. Numbers are like the last vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        like = [kind for kind in signature.args if isinstance(kind, Vector)][-1]
        arguments = zip(values, signature.args, strict=True)
        pieces = [_pieces(context, builder, value, kind, like) for value, kind in arguments]
        results = [instruction(builder, *operands) for operands in zip(*pieces, strict=True)]
        return cgutils.make_anonymous_struct(builder, results)

    return emit


def _picking(lanes: list[int]) -> Callable:
    """Emit a vector of these lanes of the first argument."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.args[0]
        whole, *others = cgutils.unpack_tuple(builder, values[0], len(vector.pieces))
        for other in others:  # a shuffle takes two pieces of one length
            length, extra = whole.type.count, other.type.count
            padded = _shuffled(builder, other, other, [k % extra for k in range(length)])
            whole = _shuffled(builder, whole, padded, range(length + extra))
        wanted = [lanes[piece.start : piece.stop] for piece in signature.return_type.pieces]
        results = [_shuffled(builder, whole, whole, each) for each in wanted]
        return cgutils.make_anonymous_struct(builder, results)

    return emit


def _call(name: str, builder: Any, piece: Any) -> Any:
    """One of LLVM's functions from a piece of floats to another."""
    kind = piece.type
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    function = builder.module.declare_intrinsic(full_name, fnty=ir.FunctionType(kind, [kind]))
    return builder.call(function, [piece])


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array.flat[offset : offset + lanes]`; `lanes` is a constant."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, signature, values, vector)
        pieces = [builder.load(address, align=1) for address in addresses]
        return cgutils.make_anonymous_struct(builder, pieces)

    return vector(array, offset, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`array.flat[offset : offset + lanes] = vector`."""
    if array.dtype != vector.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for index, address in enumerate(_addresses(context, builder, signature, values, vector)):
            builder.store(builder.extract_value(values[2], index), address, align=1)

    return types.void(array, offset, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring `array.flat[offset]` into the cache. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        [address] = _addresses(context, builder, signature, values, Vector(array.dtype, 1))
        arguments = [builder.bitcast(address, cgutils.voidptr_t), *map(_INDEX, _DATA_FOR_L2)]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), arguments)

    return types.void(array, offset), emit


@intrinsic(prefer_literal=True)
def zeros(_: Any, lanes: Any) -> Any:
    """A vector of float32 zeros; `lanes` is a constant."""
    vector = Vector(types.float32, lanes.literal_value)
    return vector(lanes), lambda context, *_: context.get_constant_null(vector)


@intrinsic(prefer_literal=True)
def local_floats(_: Any, count: Any, lanes: Any) -> Any:
    """Room for `count` vectors of `lanes`, for `carray`. LLVM can keep these in registers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = count.literal_value * lanes.literal_value
        return cgutils.alloca_once(builder, ir.FloatType(), size)

    return types.CPointer(types.float32)(count, lanes), emit


@intrinsic
def converted(_: Any, vector: Any, dtype: Any) -> Any:
    """`vector.astype(dtype)`, to float32 or from it. Whole numbers are signed."""
    result = Vector(dtype.instance_type, vector.lanes)
    if result == vector:
        return vector(vector, dtype), lambda context, builder, signature, values: values[0]
    if isinstance(result.dtype, types.Integer):
        convert = ir.IRBuilder.fptosi
    else:
        convert = ir.IRBuilder.fptrunc if vector.dtype == types.float64 else ir.IRBuilder.sitofp

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pieces = cgutils.unpack_tuple(builder, values[0], len(vector.pieces))
        pairs = zip(pieces, context.get_value_type(result), strict=True)
        return cgutils.make_anonymous_struct(builder, [convert(builder, *pair) for pair in pairs])

    return result(vector, dtype), emit


@intrinsic(prefer_literal=True)
def every(_: Any, vector: Any, first: Any, step: Any) -> Any:
    """`vector[first::step]`; `first` and `step` are constants."""
    lanes = list(range(first.literal_value, vector.lanes, step.literal_value))
    return Vector(vector.dtype, len(lanes))(vector, first, step), _picking(lanes)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's floats."""

    def halved(builder: Any, piece: Any) -> Any:
        half = piece.type.count // 2
        halves = (_shuffled(builder, piece, piece, range(k, k + half)) for k in (0, half))
        return builder.fadd(*halves)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, *others = cgutils.unpack_tuple(builder, values[0], len(vector.pieces))
        while sums.type.count > 1:
            sums = halved(builder, sums)
            if others and others[0].type == sums.type:
                sums = builder.fadd(sums, others.pop(0))
        return builder.extract_element(sums, _INDEX(0))

    return vector.dtype(vector), emit


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, for numbers or lane by lane."""
    signature = otherwise(condition, chosen, otherwise)
    if isinstance(otherwise, Vector):
        return signature, _lane_by_lane(ir.IRBuilder.select)
    return signature, lambda context, builder, signature, values: builder.select(*values)


def _define_binary(function: Callable, instruction: Callable) -> None:
    """Let `function` take two vectors of one kind, or a vector and a number."""

    def result_type(left: Any, right: Any) -> Vector | None:
        vectors = {each for each in (left, right) if isinstance(each, Vector)}
        if len(vectors) != 1:
            return None
        [vector] = vectors
        return Vector(types.boolean, vector.lanes) if function is operator.lt else vector

    type_callable(function)(lambda _: result_type)
    for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *pair)(_lane_by_lane(instruction))


def _define_unary(function: Callable, instruction: Callable) -> None:
    type_callable(function)(lambda _: lambda each: each if isinstance(each, Vector) else None)
    lower_builtin(function, Vector)(_lane_by_lane(instruction))


def _is_whole(piece: Any) -> bool:
    return isinstance(piece.type.element, ir.IntType)


def _arithmetic(on_integers: Callable, on_floats: Callable) -> Callable:
    def instruction(builder: Any, a: Any, b: Any) -> Any:
        if _is_whole(a):
            return on_integers(builder, a, b)
        return on_floats(builder, a, b, flags=["contract"])  # a product and a sum may be fused

    return instruction


def _is_less(builder: Any, a: Any, b: Any) -> Any:
    compare = builder.icmp_signed if _is_whole(a) else builder.fcmp_ordered
    return compare("<", a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_is_less(builder, b, a), a, b)


def _absolute(builder: Any, a: Any) -> Any:
    if _is_whole(a):
        return _larger(builder, a, builder.sub(a.type(None), a))
    return _call("fabs", builder, a)


_define_binary(operator.add, _arithmetic(ir.IRBuilder.add, ir.IRBuilder.fadd))
_define_binary(operator.sub, _arithmetic(ir.IRBuilder.sub, ir.IRBuilder.fsub))
_define_binary(operator.mul, _arithmetic(ir.IRBuilder.mul, ir.IRBuilder.fmul))
_define_binary(operator.truediv, ir.IRBuilder.fdiv)
_define_binary(operator.xor, ir.IRBuilder.xor)
_define_binary(operator.lt, _is_less)
_define_binary(min, lambda builder, a, b: builder.select(_is_less(builder, a, b), a, b))
_define_binary(max, _larger)
_define_unary(abs, _absolute)
_define_unary(np.sqrt, partial(_call, "sqrt"))
_define_unary(np.floor, partial(_call, "floor"))
