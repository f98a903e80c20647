"""Stretches of a kernel that have no branch, written out once by ordinary Python.

A function marked `@unrolled` runs while its kernel compiles, on stand-ins that write down each
operation. So it may use lists, loops and recursion, none of which is left in the machine code, and
one text serves every width of register. It also compiles much faster than a helper that numba
has to read. Like those of lanes.py, positions are flat and are not checked.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gearwarden.kernels.lanes import WIDE, shuffle, spread

# Where a register holds more, shuffles within each four lanes are still the cheapest.
QUAD = 4


class Index:
    """Stands in for an integer."""

    def __init__(self, builder: Any, code: Any) -> None:
        self._builder, self.code = builder, code

    def __add__(self, other: "Index | int") -> "Index":
        return Index(self._builder, self._builder.add(self.code, _integer(other)))

    def __sub__(self, other: "Index | int") -> "Index":
        return Index(self._builder, self._builder.sub(self.code, _integer(other)))

    def __mul__(self, other: "Index | int") -> "Index":
        return Index(self._builder, self._builder.mul(self.code, _integer(other)))

    def __floordiv__(self, other: int) -> "Index":
        """For an index that is not negative."""
        return Index(self._builder, self._builder.udiv(self.code, _integer(other)))

    def __mod__(self, other: int) -> "Index":
        return self - self // other * other

    def up_to(self, stop: "Index", step: "Index | int") -> Iterator["Index"]:
        """Like `range`. Python runs the loop's body once, and the kernel as often as it must."""
        bounds = self.code, stop.code, _integer(step)
        with cgutils.for_range_slice(self._builder, *bounds) as (index, _):
            yield Index(self._builder, index)

    def below(self, step: int = 1) -> Iterator["Index"]:
        """From zero up to this one."""
        return Index(self._builder, _integer(0)).up_to(self, step)


def _integer(number: Index | int) -> Any:
    return number.code if isinstance(number, Index) else ir.IntType(64)(number)


class Vector:
    """Stands in for WIDE numbers. The other operand may be a constant, or one for each lane."""

    def __init__(self, builder: Any, code: Any) -> None:
        self._builder, self.code = builder, code

    def __add__(self, other: "Operand") -> "Vector":
        return self._with(self._builder.fadd, other)

    def __sub__(self, other: "Operand") -> "Vector":
        return self._with(self._builder.fsub, other)

    def __mul__(self, other: "Operand") -> "Vector":
        return self._with(self._builder.fmul, other)

    def __neg__(self) -> "Vector":
        return Vector(self._builder, self._builder.fneg(self.code))

    def pick(self, other: "Vector", lanes: Sequence[int]) -> "Vector":
        """These lanes of the two, with those of `other` numbered from WIDE on."""
        return Vector(self._builder, shuffle(self._builder, self.code, other.code, list(lanes)))

    def _with(self, instruction: Callable[..., Any], other: "Operand") -> "Vector":
        code = other.code if isinstance(other, Vector) else self.code.type(other)
        return Vector(self._builder, instruction(self.code, code, flags=("contract",)))


Operand = Vector | float | list[float]


def _repeated(builder: Any, number: Any) -> Vector:
    return Vector(builder, spread(builder, number, WIDE))


class Memory:
    """Stands in for a C-contiguous array. `memory[at]` is the WIDE numbers from `at` on."""

    def __init__(self, builder: Any, start: Any) -> None:
        self._builder, self._start = builder, start

    def __getitem__(self, at: Index) -> Vector:
        return Vector(self._builder, self._builder.load(self._lanes(at, WIDE), align=1))

    def __setitem__(self, at: Index, value: Vector) -> None:
        self._builder.store(value.code, self._lanes(at, value.code.type.count), align=1)

    def repeated(self, at: Index) -> Vector:
        """One number, in every lane."""
        return _repeated(self._builder, self._builder.load(self._address(at)))

    def index(self, at: Index) -> Index:
        """One number of an array of int64, or of unsigned integers."""
        number = self._builder.load(self._address(at))
        return Index(self._builder, self._builder.zext(number, ir.IntType(64)))

    def _address(self, at: Index) -> Any:
        return self._builder.gep(self._start, [at.code], inbounds=True)

    def _lanes(self, at: Index, count: int) -> Any:
        lanes = ir.VectorType(self._start.type.pointee, count)
        return self._builder.bitcast(self._address(at), lanes.as_pointer())


def unrolled(function: Callable[..., None]) -> Callable[..., None]:
    """For kernels to call. Its first argument is an array, and it stores its results.

    An array arrives as Memory and an integer as an Index. A float arrives as a Vector that repeats
    it, in the precision of that first array.
    """

    def write(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        kinds = signature.args[0].types

        def stand_in(kind: Any, code: Any) -> Memory | Index | Vector:
            if isinstance(kind, types.Array):
                return Memory(builder, context.make_array(kind)(context, builder, code).data)
            if isinstance(kind, types.Integer):
                return Index(builder, context.cast(builder, code, kind, types.int64))
            return _repeated(builder, context.cast(builder, code, kind, kinds[0].dtype))

        function(*map(stand_in, kinds, cgutils.unpack_tuple(builder, packed[0])))

    def define(_: Any, *kinds: Any) -> Any:
        if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in kinds):
            return None
        return types.void(types.StarArgTuple.from_types(kinds)), write

    primitive: Callable[..., None] = intrinsic(define)
    return primitive


def zipped(first: Vector, second: Vector, span: int = WIDE, unit: int = 1) -> list[Vector]:
    """Units of lanes from each in turn: from the lower half of every span, then from the upper."""
    lower = [
        lane
        - lane % span
        + lane % span // (2 * unit) * unit
        + lane % unit
        + lane // unit % 2 * WIDE
        for lane in range(WIDE)
    ]
    return [first.pick(second, [lane + half for lane in lower]) for half in (0, span // 2)]


def exchanged(rows: Sequence[Vector], span: int) -> list[Vector]:
    """Cut each span of lanes into as many units as there are rows, and transpose those units."""
    half = len(rows) // 2
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [row for pair in pairs for row in zipped(*pair, span, span // len(rows))]
    return list(rows)


def transposed(rows: Sequence[Vector]) -> list[Vector]:
    """WIDE vectors, with rows and lanes exchanged."""
    quads = [exchanged(rows[at : at + QUAD], QUAD) for at in range(0, WIDE, QUAD)]
    columns = [exchanged(column, WIDE) for column in zip(*quads, strict=True)]
    return [row for quad in zip(*columns, strict=True) for row in quad]


def totals(rows: Sequence[Vector]) -> Vector:
    """The sum across the lanes of each of WIDE vectors. Together they need few shuffles."""
    while half := len(rows) // 2:
        rows = [low + high for low, high in map(zipped, rows[:half], rows[half:])]
    return rows[0]
