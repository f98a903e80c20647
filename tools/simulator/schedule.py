"""What happens to a simulated machine, and when. Times are seconds from the start."""

import math
from typing import Annotated, Literal, get_args

import numpy as np
from msgspec import Meta, field

from gearwarden.models.arrays import Float64s
from gearwarden.models.toml_file import Settings

FaultKind = Literal[
    "outer_race",
    "inner_race",
    "rolling_element",
    "cage",
    "gear_local",
    "gear_distributed",
    "unbalance",
    "misalignment",
    "looseness",
    "overheating",
]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)

MAX_SHARE = 10

Seconds = Annotated[float, Meta(ge=0, le=1e10)]
Share = Annotated[float, Meta(ge=0, le=MAX_SHARE)]

HOUR = 3600.0
# An induction motor turns this much faster with no load than with its rated load.
MOTOR_SLIP = 0.015


class Fault(Settings, frozen=True):
    kind: FaultKind
    part: str | None = None  # a bearing, gear pair or shaft; by default the first
    severity: Share = 0.5  # 0.1 is slight, 1 is close to failure
    onset: Seconds = 0.0
    growth: Seconds = 0.0  # from onset to full severity
    wheel: Literal["driving", "driven"] = "driving"
    repaired: Seconds | None = None

    def severity_at(self, times: Float64s) -> Float64s:
        age = times - self.onset
        grown = np.clip(age / self.growth, 0, 1) if self.growth else age >= 0
        present = times < (math.inf if self.repaired is None else self.repaired)
        return np.asarray(self.severity * grown * present, np.float64)


class Point(Settings, frozen=True):
    """Speed and load at one time, as shares of the machine's rpm and of rated load."""

    time: Seconds
    speed: Share = 1.0
    load: Share = 1.0


class Knock(Settings, frozen=True):
    """A blow from outside, such as a dropped tool."""

    time: Seconds
    strength: Share = 1.0


class Schedule(Settings, frozen=True):
    """Straight lines join the points; the first and last hold before and after."""

    points: Annotated[tuple[Point, ...], Meta(min_length=1)] = field(
        default=(Point(0.0),), name="point"
    )
    faults: Annotated[tuple[Fault, ...], Meta(max_length=64)] = field(default=(), name="fault")
    knocks: tuple[Knock, ...] = field(default=(), name="knock")
    run_in: Seconds = 0.0  # the time constant with which a new machine gets quieter

    def __post_init__(self) -> None:
        times = [point.time for point in self.points]
        if times != sorted(times):
            raise ValueError("the points must be in order of time")


def plant_duty(
    seconds: float, seed: int = 0, *, hold: float = HOUR / 2, faults: tuple[Fault, ...] = ()
) -> Schedule:
    """A random working life: ramps among three speeds, load steps, stops, starts and knocks.

    Something changes every `hold` seconds on average. A longer life begins as the shorter one.
    """
    changes, blows = np.random.default_rng(seed).spawn(2)
    speeds, loads = (1.0, 0.8, 0.6), (1.0, 0.7, 0.4)
    speed, load, time = speeds[0], loads[0], 0.0
    points = [Point(time, speed, load)]
    while time < seconds:
        time += hold * changes.uniform(0.3, 1.7)
        points.append(Point(time, points[-1].speed, points[-1].load))
        change = changes.choice(["stop", "ramp", "load"], p=[0.2, 0.35, 0.45]) if speed else "ramp"
        if change == "load":
            load = changes.choice([other for other in loads if other != load])
            time += changes.uniform(0.2, 2)
        else:
            others = [other for other in speeds if other != speed]
            speed = changes.choice(others) if change == "ramp" else 0.0
            time += changes.uniform(4, 20)
        # A process never returns to quite the same load.
        carried = float(load * changes.uniform(0.95, 1.05)) if speed else 0.0
        points.append(Point(time, float(speed * (1 + MOTOR_SLIP * (1 - carried))), carried))
    knocks = []
    time = 0.0
    while (time := time + blows.exponential(2 * hold)) < seconds:
        knocks.append(Knock(time, blows.uniform(0.3, 2)))
    return Schedule(tuple(points), faults, tuple(knocks))
