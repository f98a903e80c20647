"""Eight numbers at a time, for loops that the compiler does not vectorise by itself.

These are LLVM's portable vectors: one AVX register on x86-64, two NEON registers on ARM. They
exist only inside kernels. `+ - * /` and `abs` work lane by lane, and a plain number beside lanes
takes their precision. Positions count elements of a C-contiguous array as if it were flat, and
are not checked.

The loads that end in `_wide` give WIDE numbers instead, as many float32 as one register holds.
They are for loops that keep many sums and do not care how many lanes each has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDE = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4

# Kernels annotate with this; numba infers the real type.
Lanes = Any

_INT32 = ir.IntType(32)


def whole_vectors(count: int) -> int:
    """Rounded up to a multiple of WIDE."""
    return -(-count // WIDE) * WIDE


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """`define` takes numba types, and gives the result's type and a writer of its LLVM code."""
    primitive: Callable[..., Any] = intrinsic(define)
    return primitive


def _like(other: Any) -> _LanesType:
    """The same lanes, or eight of an array's precision."""
    return other if isinstance(other, _LanesType) else _LanesType(other.dtype, LANES)


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(picks))(picks))


def spread(builder: Any, number: Any, count: int) -> Any:
    empty = ir.VectorType(number.type, count)(ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, number, _INT32(0)), empty, [0] * count)


def _widen(context: Any, builder: Any, value: Any, kind: Any, lanes: _LanesType) -> Any:
    """`value` as lanes; a plain number is repeated."""
    if kind == lanes:
        return value
    return spread(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    position = context.cast(builder, args[1], signature.args[1], types.intp)
    vector = context.get_value_type(lanes)
    return builder.bitcast(builder.gep(data, [position], inbounds=True), vector.as_pointer())


def _call(builder: Any, name: str, operands: Any, more_types: str = "") -> Any:
    """An LLVM intrinsic whose result is like its last operand."""
    vector = operands[-1].type
    kind = ir.FunctionType(vector, [operand.type for operand in operands])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}{more_types}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _loads(width: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def load(_: Any, array: Any, position: Any) -> Any:
        """The elements from `position` on."""
        lanes = _LanesType(array.dtype, width)

        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, signature, args, lanes), align=1)

        return (lanes(array, position), write) if array.layout == "C" else None

    def load_first(_: Any, array: Any, position: Any, count: Any, filler: Any) -> Any:
        """As `load`, but only `count` elements are read, and the other lanes hold `filler`."""
        lanes = _LanesType(array.dtype, width)

        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            count = _widen(context, builder, args[2], signature.args[2], lanes)
            wanted = builder.fcmp_ordered("<", _numbers(count.type), count)
            filler = _widen(context, builder, args[3], signature.args[3], lanes)
            address = _address(context, builder, signature, args, lanes)
            return _call(builder, "masked.load", [address, _INT32(1), wanted, filler], ".p0")

        return (lanes(array, position, count, filler), write) if array.layout == "C" else None

    return _primitive(load), _primitive(load_first)


load, load_first = _loads(LANES)
load_wide, load_first_wide = _loads(WIDE)


def _numbers(vector: Any) -> Any:
    return vector([float(n) for n in range(vector.count)])


@_primitive
def lane_numbers(_: Any, like: Any) -> Any:
    """0, 1, 2... in lanes like the array or lanes `like`."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _numbers(context.get_value_type(signature.return_type))

    return _like(like)(like), write


@_primitive
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, lanes), align=1)

    fits = array.layout == "C" and array.mutable and array.dtype == lanes.dtype
    return (types.void(array, position, lanes), write) if fits else None


@_primitive
def repeat(_: Any, number: Any, like: Any) -> Any:
    """`number` in every lane, with the precision of the array or lanes `like`."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _widen(context, builder, args[0], signature.args[0], signature.return_type)

    return _like(like)(number, like), write


def _fold(context: Any, builder: Any, signature: Any, vector: Any, join: Any) -> Any:
    while half := vector.type.count // 2:
        low, high = (list(range(start, start + half)) for start in (0, half))
        vector = join(*(shuffle(builder, vector, vector, picks) for picks in (low, high)))
    first = builder.extract_element(vector, _INT32(0))
    return context.cast(builder, first, signature.args[0].dtype, types.float64)


@_primitive
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, as float64."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(context, builder, signature, args[0], builder.fadd)

    return types.float64(lanes), write


@_primitive
def greatest(_: Any, lanes: Any) -> Any:
    """The highest of the lanes, as float64. A NaN may be passed over."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def join(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", b, a), a, b)

        return _fold(context, builder, signature, args[0], join)

    return types.float64(lanes), write


@_primitive
def sign_changes(_: Any, before: Any, lanes: Any) -> Any:
    """How often the sign changes from the last lane of `before` through all of `lanes`."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(lanes.dtype.bitwidth), lanes.count)
        bits = ir.IntType(lanes.count)
        negative = (
            builder.icmp_signed("<", builder.bitcast(each, integers), integers(None))
            for each in args
        )
        old, new = (builder.bitcast(each, bits) for each in negative)
        shifted = builder.or_(builder.shl(new, bits(1)), builder.lshr(old, bits(lanes.count - 1)))
        return builder.zext(builder.ctpop(builder.xor(new, shifted)), ir.IntType(64))

    return (types.int64(before, lanes), write) if before == lanes else None


@_primitive
def root(_: Any, lanes: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "sqrt", args)

    return lanes(lanes), write


@_primitive
def where_less(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in lanes where `left < right`; `otherwise` in the rest, and where either is NaN."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            _widen(context, builder, value, kind, signature.return_type)
            for value, kind in zip(args, signature.args, strict=True)
        ]
        return builder.select(builder.fcmp_ordered("<", *vectors[:2]), *vectors[2:])

    return _common_type(left, right)(left, right, chosen, otherwise), write


def _chooser(comparison: str) -> Callable[..., Any]:
    def define(_: Any, first: Any, second: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *args), *args)

        return (first(first, second), write) if first == second else None

    return _primitive(define)


# Lane by lane. Where either is NaN, they give the second.
lower, higher = _chooser("<"), _chooser(">")


@_primitive
def times_power_of_two(_: Any, lanes: Any, whole: Any) -> Any:
    """`lanes * 2**whole` in float32, for whole numbers from -127 (which gives 0) to 127."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(_INT32, LANES)
        # Adding 2**23 leaves the biased exponent in the lowest bits.
        biased = builder.fadd(args[1], args[1].type([2.0**23 + 127] * LANES), flags=("nsz",))
        bits = builder.shl(builder.bitcast(biased, integers), integers([23] * LANES))
        return builder.fmul(args[0], builder.bitcast(bits, args[0].type))

    return (lanes(lanes, whole), write) if lanes.dtype == whole.dtype == types.float32 else None


def _common_type(left: Any, right: Any) -> Any:
    for lanes, other in ((left, right), (right, left)):
        if isinstance(lanes, _LanesType) and (
            other == lanes or isinstance(other, types.Float | types.Integer)
        ):
            return lanes
    return None


def _define_arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (
            _widen(context, builder, value, kind, signature.return_type)
            for value, kind in zip(args, signature.args, strict=True)
        )
        # With a flag of its own, numba does not add "reassoc": the order written is kept.
        return getattr(builder, instruction)(left, right, flags=("contract",))

    type_callable(operation)(lambda _: lambda left, right: _common_type(left, right))
    for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(operation, *pair)(write)


for _name in ("add", "sub", "mul", "truediv"):
    for _prefix in ("", "i"):
        _define_arithmetic(getattr(operator, _prefix + _name), "f" + _name[-3:])

type_callable(abs)(lambda _: lambda lanes: lanes if isinstance(lanes, _LanesType) else None)
lower_builtin(abs, _LanesType)(lambda _, builder, __, args: _call(builder, "fabs", args))
