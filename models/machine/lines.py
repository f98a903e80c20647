"""Shafts, the frequencies at which a machine's parts shake it, and the faults they can have."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

INPUT_SHAFT = "input"

LineKind = Literal["shaft", "mesh", "tooth", "bearing", "belt", "blade", "supply", "user"]


class Line(NamedTuple):
    """A forcing frequency. Its harmonics and sidebands are not listed."""

    name: str  # such as "stage1 mesh"; a [[limit]] refers to it by this
    kind: LineKind
    part: str
    order: float | None  # per turn of the input shaft; None if `fixed_hz` is given
    fixed_hz: float | None = None
    # The shares by which it may lie under and over its nominal place, at a known input speed.
    below: float = 0.0
    above: float = 0.0
    shaft: str | None = None  # the one that it follows
    fault: str | None = None  # set for a line that a sound machine does not make

    @property
    def tolerance(self) -> float:
        return max(self.below, self.above)

    def hz(self, rpm: float) -> float:
        """Its nominal frequency when the input shaft turns at `rpm`."""
        return self.fixed_hz or (self.order or 0.0) * rpm / 60

    def span_hz(self, rpm: float, harmonic: float = 1) -> tuple[float, float]:
        hz = harmonic * self.hz(rpm)
        return hz * (1 - self.below), hz * (1 + self.above)


class Shaft(NamedTuple):
    name: str
    order: float = 1.0  # its turns for one turn of the input shaft
    # The shares by which it may be slower and faster than that, behind a belt.
    below: float = 0.0
    above: float = 0.0
    driver: "Shaft | None" = None

    def line(
        self,
        name: str,
        kind: LineKind,
        part: str,
        per_turn: float,
        *,
        tolerance: float = 0.0,
        fault: str | None = None,
    ) -> Line:
        """The line of something that happens `per_turn` times in each turn of this shaft."""
        below, above = self.below + tolerance, self.above + tolerance
        return Line(name, kind, part, per_turn * self.order, None, below, above, self.name, fault)


Shafts = Mapping[str, Shaft]


class PartFault(NamedTuple):
    fault: str
    part: str

    @property
    def key(self) -> str:
        return f"{self.fault}:{self.part}"


class Element(Protocol):
    """A part of a machine, as its table in the machine file describes it."""

    def lines(self, shafts: Shafts) -> list[Line]: ...

    def faults(self) -> list[PartFault]: ...
