"""Vectors of float32 for kernels, which keep a pixel's whole computation in registers.

numba's loop vectoriser handles one short loop at a time, so a long formula becomes many passes
through memory. With these, a kernel steps along a row by `LANES` and writes the formula once.
LLVM maps them to whatever the processor has. Every pixel goes through the same instructions, so
its bits do not depend on its place in a row.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_jitable, register_model

from tiledseg.algorithms.kernels.jit import Llvm, intrinsic

Vector: TypeAlias = Any
"""`LANES` float32. They exist only in compiled code."""

_CPU_FEATURES = getattr(config, "CPU_FEATURES", None) or get_host_cpu_features()
LANES = 32 if "+avx512f" in _CPU_FEATURES else 16
"""Two registers, so that each broadcast of a coefficient serves both."""

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


_VECTOR = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _call(builder: Llvm, name: str, *values: Llvm) -> Llvm:
    kind = values[0].type
    suffix = f"v{LANES}f{64 if kind == _DOUBLES else 32}"
    signature = ir.FunctionType(kind, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _splat(builder: Llvm, value: Llvm) -> Llvm:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, _INTS([0] * LANES))


def _lanewise(emit: Callable[..., Llvm]) -> Llvm:
    """Make an intrinsic of ``emit(builder, *vectors)``. Scalar arguments fill all lanes."""

    def generate(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        values = zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        vectors = []
        for kind, value in values:
            if kind != _VECTOR:
                value = _splat(builder, context.cast(builder, value, kind, types.float32))
            vectors.append(value)
        return emit(builder, *vectors)

    def typed(context: Llvm, *kinds: Llvm) -> Llvm:
        return _VECTOR(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(typed)


def _pick(builder: Llvm, test: str, a: Llvm, b: Llvm, x: Llvm, y: Llvm) -> Llvm:
    return builder.select(builder.fcmp_ordered(test, a, b), x, y)


def _shuffled(order: list[int]) -> Llvm:
    return _lanewise(lambda builder, a, b: builder.shuffle_vector(a, b, _INTS(order)))


def _interleaved(start: int) -> Llvm:
    return _shuffled([start + lane // 2 + lane % 2 * LANES for lane in range(LANES)])


def _rough_log2(builder: Llvm, a: Llvm) -> Llvm:
    unbiased = builder.sub(builder.bitcast(a, _INTS), _INTS([127 << 23] * LANES))
    return builder.fmul(builder.sitofp(unbiased, _FLOATS), _FLOATS([2.0**-23] * LANES))


vector = _lanewise(lambda builder, a: a)
multiply_add = _lanewise(lambda builder, a, b, c: _call(builder, "fmuladd", a, b, c))
absolute = _lanewise(lambda builder, a: _call(builder, "fabs", a))
square_root = _lanewise(lambda builder, a: _call(builder, "sqrt", a))
with_sign_of = _lanewise(lambda builder, a, b: _call(builder, "copysign", a, b))
larger = _lanewise(lambda builder, a, b: _pick(builder, ">", a, b, a, b))
smaller = _lanewise(lambda builder, a, b: _pick(builder, "<", a, b, a, b))
where_greater = _lanewise(lambda builder, a, b, x, y: _pick(builder, ">", a, b, x, y))
"""``x if a > b else y``, lane by lane."""
rough_log2 = _lanewise(_rough_log2)
"""Exact at powers of two and linear between them: it is a float's bits, read as an integer."""
even_lanes = _shuffled(list(range(0, 2 * LANES, 2)))
"""Every second lane of two vectors."""
first_halves, second_halves = _interleaved(0), _interleaved(LANES // 2)
"""The lanes of two vectors in turn."""


def _define(symbol: Llvm, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _VECTOR in (a, b) else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _address(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> tuple[Llvm, Llvm]:
    """Return a pointer to the first lane, and the number of elements left in its row."""
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    coordinates = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kinds, strict=True)
    index = [context.cast(builder, value, given, types.intp) for value, given in coordinates]
    pointer = cgutils.get_item_pointer(context, builder, kind, array, index, wraparound=False)
    return pointer, builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])


def _masked(builder: Llvm, name: str, returns: Llvm, left: Llvm, *values: Llvm) -> Llvm:
    """Call LLVM's masked load or store, for the first `left` lanes."""
    lanes = ir.VectorType(left.type, LANES)
    mask = builder.icmp_signed("<", lanes(list(range(LANES))), _splat(builder, left))
    kind = values[0].type.pointee if name == "load" else values[0].type
    element = {"float": "f32", "double": "f64"}.get(str(kind.element), str(kind.element))
    values = (*values, _INT(1), mask)
    if name == "load":
        values = (*values, kind(None))  # What the other lanes get.
    signature = ir.FunctionType(returns, [value.type for value in values])
    full_name = f"llvm.masked.{name}.v{LANES}{element}.p0"
    function = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(function, values)


def _read(builder: Llvm, pointer: Llvm, left: Llvm | None) -> Llvm:
    """Load a vector of the array's own type. With `left`, lanes past the row's end are 0."""
    kind = ir.VectorType(pointer.type.pointee, LANES)
    pointer = builder.bitcast(pointer, kind.as_pointer())
    if left is None:
        return builder.load(pointer, align=1)
    result = cgutils.alloca_once(builder, kind)
    fits = builder.icmp_signed(">=", left, left.type(LANES))
    with builder.if_else(fits, likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(pointer, align=1), result)
        with part:
            builder.store(_masked(builder, "load", kind, left, pointer), result)
    return builder.load(result)


@intrinsic
def load(context: Llvm, array: Llvm, index: Llvm) -> Llvm:
    """Return `LANES` float32 from a tuple `index` on, along a last axis that must be contiguous.

    Lanes past the end of the row are 0.
    """

    def generate(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        return _read(builder, *_address(context, builder, signature, arguments))

    return (_VECTOR(array, index), generate) if array.dtype == types.float32 else None


@intrinsic
def load_whole(context: Llvm, array: Llvm, index: Llvm) -> Llvm:
    """Like `load` but faster, for an array with room for all lanes."""

    def generate(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        pointer, _ = _address(context, builder, signature, arguments)
        return _read(builder, pointer, None)

    return (_VECTOR(array, index), generate) if array.dtype == types.float32 else None


@intrinsic
def load_steps(context: Llvm, array: Llvm, index: Llvm, slope: Llvm, shift: Llvm) -> Llvm:
    """Like `load` for any type, but return ``floor(value * slope + shift)``, and 0 for NaN.

    It is computed in float64.
    """

    def generate(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        values = _read(builder, *_address(context, builder, signature, arguments))
        if isinstance(array.dtype, types.Integer):
            convert = builder.sitofp if getattr(array.dtype, "signed", False) else builder.uitofp
            values = convert(values, _DOUBLES)
        elif array.dtype == types.float32:
            values = builder.fpext(values, _DOUBLES)
        slope, shift = (_splat(builder, value) for value in arguments[2:])
        steps = _call(builder, "floor", builder.fadd(builder.fmul(values, slope), shift))
        steps = builder.fptrunc(steps, _FLOATS)
        return _pick(builder, "==", steps, steps, steps, _FLOATS(None))

    return _VECTOR(array, index, types.float64, types.float64), generate


@intrinsic
def store(context: Llvm, array: Llvm, index: Llvm, values: Llvm) -> Llvm:
    """Write to float32 or uint8 from a tuple `index` on, up to the end of the row."""

    def generate(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        pointer, left = _address(context, builder, signature, arguments)
        lanes = arguments[2]
        kind = ir.VectorType(pointer.type.pointee, LANES)
        if array.dtype == types.uint8:
            lanes = builder.trunc(builder.fptosi(lanes, _INTS), kind)
        pointer = builder.bitcast(pointer, kind.as_pointer())
        fits = builder.icmp_signed(">=", left, left.type(LANES))
        with builder.if_else(fits, likely=True) as (whole, part):
            with whole:
                builder.store(lanes, pointer, align=1)
            with part:
                _masked(builder, "store", ir.VoidType(), left, lanes, pointer)
        return context.get_dummy_value()

    return types.none(array, index, _VECTOR), generate


@intrinsic
def store_whole(context: Llvm, array: Llvm, index: Llvm, values: Llvm) -> Llvm:
    """Like `store` but faster, for float32 with room for all lanes."""

    def generate(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        pointer, _ = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(pointer, _FLOATS.as_pointer()), align=1)
        return context.get_dummy_value()

    return (types.none(array, index, _VECTOR), generate) if array.dtype == types.float32 else None


@intrinsic
def any_greater(context: Llvm, limit: Llvm, values: Llvm) -> Llvm:
    """Return whether a number is greater than any lane."""

    def generate(context: Llvm, builder: Llvm, signature: Llvm, arguments: Llvm) -> Llvm:
        lanes = builder.fcmp_ordered(">", _splat(builder, arguments[0]), arguments[1])
        bits = builder.bitcast(lanes, ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(types.float32, _VECTOR), generate


@register_jitable
def scratch(rows: int, width: int) -> np.ndarray:
    """Return zeros in rows of at least `width`, each of which starts on a cache line."""
    width = -(-width // LANES) * LANES
    spare = np.zeros(rows * width + LANES, np.float32)
    first = (LANES - np.intp(spare.ctypes.data) // 4 % LANES) % LANES
    return spare[first : first + rows * width].reshape(rows, width)
