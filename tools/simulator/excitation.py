"""The forces inside a machine: tones locked to its shafts, and trains of impacts.

Sizes are m/s² at the housing, at nominal speed and rated load, before resonance; a fault's are
those at severity 1. Orders count per turn of the input shaft, as if no belt slipped.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import INPUT_SHAFT, Bearing
from gearwarden.tools.simulator.motion import Course
from gearwarden.tools.simulator.schedule import Fault

# What tones grow with: speed squared; speed and load; or nothing, once the motor is switched on.
Law = Literal["mass", "contact", "flux"]


@dataclass(frozen=True)
class Tones:
    """Lines that grow together."""

    law: Law
    orders: Float64s
    amplitudes: Float64s
    phases: Float64s  # in cycles


@dataclass
class Impacts:
    """Blows that recur `order` times a turn, each interval off by a share `jitter`."""

    order: float
    size: float
    jitter: float = 0.0
    # A factor on each blow, from the input shaft's angle and the blow's number.
    modulation: Callable[[Float64s, Float64s], Float64s] | None = None
    _next: float = field(default=0.0, init=False)
    _count: int = field(default=0, init=False)

    def between(
        self, first: float, last: float, rng: np.random.Generator
    ) -> tuple[Float64s, Float64s]:
        """The angles and sizes of the blows from one angle up to another."""
        if self._next < first:
            self._next += math.ceil((first - self._next) * self.order) / self.order
        ample = int((last - first) * self.order * 1.1) + 8
        intervals = (1 + self.jitter * rng.standard_normal(ample)) / self.order
        angles = self._next + np.concatenate(([0.0], np.cumsum(intervals)))
        count = int(np.searchsorted(angles[:-1], last))
        self._next, angles = angles[count], angles[:count]
        sizes = self.size * rng.lognormal(0, 0.15, count)
        if self.modulation:
            sizes *= self.modulation(angles, self._count + np.arange(count, dtype=np.float64))
        self._count += count
        return angles, sizes


@dataclass(frozen=True)
class RandomImpacts:
    """Blows at any time and of any size, on average `order` a turn."""

    order: float
    size: float
    modulation: Callable[[Float64s], Float64s]  # a factor, from the input shaft's angle

    def between(
        self, first: float, last: float, rng: np.random.Generator
    ) -> tuple[Float64s, Float64s]:
        angles = np.sort(rng.uniform(first, last, rng.poisson((last - first) * self.order)))
        return angles, self.size * rng.laplace(size=angles.size) * self.modulation(angles)


@dataclass(frozen=True)
class Source:
    """One cause of vibration: a healthy part, or a fault."""

    tones: Tones | None = None
    impacts: Impacts | RandomImpacts | None = None
    friction: float = 0.0  # adds this multiple of the healthy broadband noise
    fault: Fault | None = None
    bearing: Bearing | None = None
    shaft: str = INPUT_SHAFT  # whose slip it shares
    axial: float = 0.5  # how much of it an axial sensor gets
    # For what follows no shaft: the cycles that its orders count, and its level in place of a law.
    clock: Callable[[Course], Float64s] | None = None
    level: Callable[[Course], Float64s] | None = None


def make_tones(law: Law, orders: ArrayLike, amplitudes: ArrayLike, phases: ArrayLike) -> Tones:
    ascending = np.argsort(orders)
    return Tones(law, *(np.asarray(x, np.float64)[ascending] for x in (orders, amplitudes, phases)))


def velocity_tones(
    velocities: Mapping[float, float],
    order: float,
    rpm: float,
    build: np.random.Generator,
    law: Law = "mass",
) -> Tones:
    """From the mm/s RMS of each multiple of `order`, at `rpm` turns of the clock a minute."""
    orders = order * np.array(list(velocities))
    peaks = math.sqrt(2) * 1e-3 * np.array(list(velocities.values()))
    return make_tones(law, orders, peaks * math.tau * orders * rpm / 60, build.random(orders.size))
