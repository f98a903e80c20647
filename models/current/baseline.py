"""What a healthy motor's currents looked like, at each load and supply frequency."""

import math
from collections.abc import Mapping, Sequence
from statistics import median

from msgspec import Struct

MAX_POINTS = 2000
NO_SIDEBAND_DB = -100.0
_PREFIX = "current."

Pair = tuple[float, float]  # a complex number, as a file can hold it


class Balance(Struct, frozen=True):
    """The symmetrical components of three phases, each over the positive sequence."""

    negative: Pair
    zero: Pair
    reversed: bool  # the third channel comes a third of a cycle after the first, not the second
    voltage_negative: Pair | None = None
    lag: float = 0.0  # radians of the current behind the voltage, where that is measured


class Point(Struct, frozen=True):
    """The motor at one moment, or at one duty of its training."""

    hz: float
    amperes: float
    balance: Balance | None = None  # needs three phases

    def __post_init__(self) -> None:
        if not (0 < self.hz < math.inf and 0 < self.amperes < math.inf):
            raise ValueError("a motor's supply frequency and current must be above zero")


class CurrentBaseline(Struct, frozen=True):
    channels: tuple[str, ...]  # the currents and voltages that showed the supply's line
    points: tuple[Point, ...]
    sideband_db: float | None = None  # None if the rotor could not be examined

    def __post_init__(self) -> None:
        if not 1 <= len(self.points) <= MAX_POINTS:
            raise ValueError(f"a motor's baseline has 1 to {MAX_POINTS} points")

    def amperes(self) -> tuple[float, float]:
        """The lowest and the highest."""
        currents = [point.amperes for point in self.points]
        return min(currents), max(currents)


def typical(points: Sequence[Point]) -> Point:
    """The median of each figure, over points that are alike."""
    hz, amperes = median(p.hz for p in points), median(p.amperes for p in points)
    balances = [p.balance for p in points if p.balance]
    if not balances:
        return Point(hz, amperes)
    voltages = [b.voltage_negative for b in balances if b.voltage_negative]
    balance = Balance(
        median_pair([b.negative for b in balances]),
        median_pair([b.zero for b in balances]),
        balances[0].reversed,
        median_pair(voltages) if voltages else None,
        median(b.lag for b in balances),
    )
    return Point(hz, amperes, balance)


def median_pair(pairs: Sequence[Pair]) -> Pair:
    return median(pair[0] for pair in pairs), median(pair[1] for pair in pairs)


def to_metrics(point: Point, sideband_db: float | None) -> dict[str, float]:
    """For `Diagnosis.metrics`, which is how `inspect` carries a baseline."""
    figures = {"hz": point.hz, "amperes": point.amperes}
    if sideband_db is not None:
        figures["sideband_db"] = sideband_db
    if balance := point.balance:
        figures |= {"reversed": float(balance.reversed), "lag": balance.lag}
        for name in ("negative", "zero", "voltage_negative"):
            if pair := getattr(balance, name):
                figures[f"{name}_real"], figures[f"{name}_imaginary"] = pair
    return {_PREFIX + name: value for name, value in figures.items()}


def from_metrics(metrics: Mapping[str, float]) -> CurrentBaseline | None:
    def figure(name: str) -> float | None:
        return metrics.get(_PREFIX + name)

    def pair(name: str) -> Pair | None:
        real, imaginary = figure(f"{name}_real"), figure(f"{name}_imaginary")
        return None if real is None or imaginary is None else (real, imaginary)

    hz, amperes, negative, zero = figure("hz"), figure("amperes"), pair("negative"), pair("zero")
    if not (hz and amperes):
        return None
    balance = None
    if negative and zero:
        turned = (figure("reversed") or 0) > 0.5
        balance = Balance(negative, zero, turned, pair("voltage_negative"), figure("lag") or 0.0)
    return CurrentBaseline((), (Point(hz, amperes, balance),), figure("sideband_db"))
