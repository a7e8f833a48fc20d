"""The vectors of `simd.py` as LLVM instructions.

LLVM lowers each to the host's own registers: one on AVX-512, two on AVX2, four on NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from somcli.kernels.loader.cpu import LANES

I32, I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, LANES))


MASK = Vector(types.boolean)


def broadcast(builder: Any, value: Any) -> Any:
    kind = ir.VectorType(value.type, LANES)
    first = builder.insert_element(kind(None), value, I32(0))
    return builder.shuffle_vector(first, kind(None), ir.VectorType(I32, LANES)(None))


def every_other(builder: Any, vector: Any, start: int) -> Any:
    picks = ir.VectorType(I32, LANES)(list(range(start, 2 * LANES, 2)))
    return builder.shuffle_vector(vector, vector, picks)


def llvm(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    """Calls one of LLVM's built-in functions; `{}` in its name stands for the vector's type."""
    lane = next(kind.element for kind in (result, values[0].type) if hasattr(kind, "element"))
    signature = ir.FunctionType(result, [value.type for value in values])
    name = "llvm." + name.format(f"v{LANES}{lane.intrinsic_name}")
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, name), values, **flags
    )


def _operation(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """The signature and code of an intrinsic whose numbers are first spread over the lanes."""
    lane = next(kind.dtype for kind in reversed(kinds) if isinstance(kind, Vector))

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spread = [
            value
            if isinstance(kind, Vector)
            else broadcast(builder, context.cast(builder, value, kind, lane))
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *spread)

    return (result or Vector(lane))(*kinds), code


def _define(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    @type_callable(function)
    def _(context: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            vectors = [kind for kind in (a, b) if isinstance(kind, Vector)]
            return (result or vectors[0]) if vectors else None

        return typer

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _operation(result, signature.args, emit)[1](context, builder, signature, values)

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        is_integer = isinstance(a.type.element, ir.IntType)
        return getattr(builder, name if is_integer else "f" + name)(a, b)

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        is_integer = isinstance(a.type.element, ir.IntType)
        return (builder.icmp_signed if is_integer else builder.fcmp_ordered)(sign, a, b)

    return emit


for _name, _method in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
    _define(getattr(operator, _name), None, _arithmetic(_method))
    _define(getattr(operator, "i" + _name), None, _arithmetic(_method))
_define(operator.and_, None, lambda builder, a, b: builder.and_(a, b))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
    _define(getattr(operator, _name), MASK, _comparison(_sign))


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return Vector(value)(value), lambda c, builder, s, values: broadcast(builder, values[0])


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    return _operation(None, (mask, a, b), lambda builder, *v: builder.select(*v))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _operation(None, (a, b), lambda i, a, b: i.select(i.fcmp_ordered("<", a, b), a, b))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _operation(None, (a, b), lambda i, a, b: i.select(i.fcmp_ordered(">", a, b), a, b))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _operation(None, (a, b, c), lambda i, *v: llvm(i, "fmuladd.{}", v[0].type, *v))


def _unary(name: str) -> Any:
    @intrinsic
    def function(_: Any, a: Any) -> Any:
        return _operation(None, (a,), lambda i, v: llvm(i, name + ".{}", v.type, v))

    return function


absolute, root = _unary("fabs"), _unary("sqrt")


def _fold(combine: Callable[..., Any]) -> Any:
    """Reduces the lanes by halves, an order that is the same on every processor."""

    def emit(builder: Any, v: Any) -> Any:
        while (half := v.type.count // 2) > 0:
            picks = [ir.VectorType(I32, half)(list(range(at, at + half))) for at in (0, half)]
            v = combine(builder, *(builder.shuffle_vector(v, v, pick) for pick in picks))
        return builder.extract_element(v, I32(0))

    @intrinsic
    def function(_: Any, a: Any) -> Any:
        return _operation(a.dtype, (a,), emit)

    return function


total = _fold(_arithmetic("add"))
least = _fold(lambda i, a, b: i.select(i.fcmp_ordered("<", a, b), a, b))
greatest = _fold(lambda i, a, b: i.select(i.fcmp_ordered(">", a, b), a, b))


@intrinsic
def shifted(_: Any, a: Any, first: Any) -> Any:
    picks = ir.VectorType(I32, LANES)([LANES, *range(LANES - 1)])
    return _operation(None, (a, first), lambda builder, *v: builder.shuffle_vector(*v, picks))


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    return _operation(
        types.int64, (mask,), lambda i, v: i.zext(i.bitcast(v, ir.IntType(LANES)), I64)
    )


@intrinsic
def lanes_of(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(
            builder.trunc(values[0], ir.IntType(LANES)), context.get_value_type(MASK)
        )

    return MASK(types.int64), emit


@intrinsic
def index(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda c, i, s, v: v[0]


@intrinsic
def first_bit(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda c, i, s, v: i.cttz(v[0], cgutils.true_bit)


@intrinsic
def bit_count(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda c, i, s, v: i.ctpop(v[0])


@intrinsic
def convert(_: Any, a: Any, to: Any) -> Any:
    source, target = a.dtype, to.instance_type
    if source == target:
        return a(a, to), lambda c, i, s, v: v[0]
    wider = target.bitwidth > source.bitwidth
    method = {
        (True, True): "fpext" if wider else "fptrunc",
        (True, False): "fptosi",
        (False, True): "sitofp",
        (False, False): "sext" if wider else "trunc",
    }[isinstance(source, types.Float), isinstance(target, types.Float)]
    result = Vector(target)
    return result(a, to), lambda c, i, s, v: getattr(i, method)(v[0], c.get_value_type(result))


@intrinsic
def reinterpret(_: Any, a: Any, to: Any) -> Any:
    result = Vector(to.instance_type)
    return result(a, to), lambda c, i, s, v: i.bitcast(v[0], c.get_value_type(result))


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    """The place `offset` values into an array, whatever its shape."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    pointer = context.get_value_type(Vector(kind.dtype)).as_pointer()
    return builder.bitcast(address(context, builder, kind, array, offset), pointer)


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    return array.dtype(array, types.int64), lambda c, i, s, v: i.load(address(c, i, array, *v))


@intrinsic
def transpose(_: Any, tiles: Any, first: Any) -> Any:
    """Interleaving the two halves of the vectors, once for each bit of LANES, transposes them."""
    half = LANES // 2
    zips = [[start + at // 2 + at % 2 * LANES for at in range(LANES)] for start in (0, half)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _vector_at(context, builder, tiles, values[0], builder.mul(values[1], I64(LANES)))
        places = [builder.gep(start, [I64(at)]) for at in range(LANES)]
        square = [builder.load(place, align=1) for place in places]
        for _ in range(half.bit_length()):
            square = [
                builder.shuffle_vector(a, b, ir.VectorType(I32, LANES)(picks))
                for a, b in zip(square[:half], square[half:], strict=True)
                for picks in zips
            ]
        for vector, place in zip(square, places, strict=True):
            builder.store(vector, place, align=1)

    return types.none(tiles, types.int64), emit


@intrinsic
def get(_: Any, tiles: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offset = builder.mul(values[1], I64(LANES))
        return builder.load(_vector_at(context, builder, tiles, values[0], offset), align=1)

    return Vector(tiles.dtype)(tiles, types.int64), emit


@intrinsic
def put(_: Any, tiles: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = address(context, builder, tiles, values[0], I64(0))
        place = builder.gep(builder.bitcast(start, values[2].type.as_pointer()), [values[1]])
        builder.store(values[2], place, align=1)

    return types.none(tiles, types.int64, vector), emit


def _ragged(context: Any, builder: Any, kind: Any, row: Any, start: Any) -> tuple[Any, Any, Any]:
    """Where a row's vector starts, whether it is whole, and which of its lanes exist."""
    left = builder.sub(context.make_array(kind)(context, builder, row).nitems, start)
    lanes = ir.VectorType(I32, LANES)(list(range(LANES)))
    exists = builder.icmp_signed("<", lanes, broadcast(builder, builder.trunc(left, I32)))
    whole = builder.icmp_signed(">=", left, I64(LANES))
    return _vector_at(context, builder, kind, row, start), whole, exists


@intrinsic
def load(_: Any, row: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place, whole, exists = _ragged(context, builder, row, *values)
        kind = context.get_value_type(signature.return_type)
        result = cgutils.alloca_once(builder, kind)
        with builder.if_else(whole) as (plain, masked):
            with plain:
                builder.store(builder.load(place, align=1), result)
            with masked:
                part = llvm(builder, "masked.load.{}.p0", kind, place, I32(1), exists, kind(None))
                builder.store(part, result)
        return builder.load(result)

    return Vector(row.dtype)(row, types.int64), emit


@intrinsic
def store(_: Any, row: Any, start: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place, whole, exists = _ragged(context, builder, row, *values[:2])
        with builder.if_else(whole) as (plain, masked):
            with plain:
                builder.store(values[2], place, align=1)
            with masked:
                llvm(builder, "masked.store.{}.p0", ir.VoidType(), values[2], place, I32(1), exists)

    return types.none(row, types.int64, Vector(row.dtype)), emit


@intrinsic
def look_up(_: Any, pairs: Any, indexes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.bitcast(
            address(context, builder, pairs, values[0], I64(0)), I64.as_pointer()
        )
        words = ir.VectorType(I64, LANES)(None)
        for lane in map(I32, range(LANES)):
            index = builder.zext(builder.extract_element(values[1], lane), I64)
            words = builder.insert_element(words, builder.load(builder.gep(start, [index])), lane)
        both = builder.bitcast(words, ir.VectorType(ir.FloatType(), 2 * LANES))
        return cgutils.pack_array(builder, [every_other(builder, both, half) for half in (0, 1)])

    return types.UniTuple(Vector(types.float32), 2)(pairs, indexes), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = builder.bitcast(address(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, I32(0), I32(2), I32(1)])

    return types.none(array, types.int64), emit
