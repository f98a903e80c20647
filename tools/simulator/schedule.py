"""What happens to a simulated machine, and when. Times are seconds from the start."""

import math
from typing import Annotated, Literal, get_args

import numpy as np
from msgspec import Meta, field, structs

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import Machine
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
    "vane_pass",
    "cavitation",
    "belt",
    "electrical",
    "rotor_bar",
    "stator_winding",
]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
BEARING_FAULTS = ("outer_race", "inner_race", "rolling_element", "cage")
MOTOR_FAULTS = ("electrical", "rotor_bar", "stator_winding")

MAX_SHARE = 10
MAX_SECONDS = 1e10

Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Share = Annotated[float, Meta(ge=0, le=MAX_SHARE)]

HOUR = 3600.0
# An induction motor turns this much faster with no load than with its rated load.
MOTOR_SLIP = 0.015
THREE_SPEEDS = (1.0, 0.8, 0.6)
STANDBY_WAIT = 6  # how much longer a standby machine's stops are than another's


class Fault(Settings, frozen=True):
    kind: FaultKind
    part: str | None = None  # its name, or a phase's channel; by default the first
    severity: Share = 0.5  # 0.1 is slight, 1 is close to failure
    onset: Seconds = 0.0
    growth: Seconds = 0.0  # from onset to full severity
    wheel: Literal["driving", "driven", "sun", "planet", "ring"] | None = None
    repaired: Seconds | None = None

    def __post_init__(self) -> None:
        if self.wheel in ("sun", "planet", "ring") and self.kind != "gear_local":
            raise ValueError(f"only gear_local can be on the {self.wheel}")

    def severity_at(self, times: Float64s) -> Float64s:
        age = times - self.onset
        grown = np.clip(age / self.growth, 0, 1) if self.growth else age >= 0
        present = times < (math.inf if self.repaired is None else self.repaired)
        return np.asarray(self.severity * grown * present, np.float64)


class Point(Settings, frozen=True):
    """Speed and load at one time, as shares of the machine's highest rpm and of rated load."""

    time: Seconds
    speed: Share = 1.0
    load: Share = 1.0


class Knock(Settings, frozen=True):
    """A blow from outside, such as a dropped tool."""

    time: Seconds
    strength: Share = 1.0


class Neighbour(Settings, frozen=True):
    """Another machine, whose vibration comes through the floor or the pipes."""

    rpm: Annotated[float, Meta(ge=1, le=1e5)]
    strength: Share = 0.3  # the mm/s at its shaft's speed that reach our sensors
    runs: tuple[tuple[Seconds, Seconds], ...] = ()  # from and until; by default always

    def __post_init__(self) -> None:
        times = [time for run in self.runs for time in run]
        if times != sorted(times):
            raise ValueError("the runs must be in order of time")


class Schedule(Settings, frozen=True):
    """Straight lines join the points; the first and last hold before and after."""

    points: Annotated[tuple[Point, ...], Meta(min_length=1)] = field(
        default=(Point(0.0),), name="point"
    )
    faults: Annotated[tuple[Fault, ...], Meta(max_length=64)] = field(default=(), name="fault")
    knocks: tuple[Knock, ...] = field(default=(), name="knock")
    neighbours: Annotated[tuple[Neighbour, ...], Meta(max_length=8)] = field(
        default=(), name="neighbour"
    )
    run_in: Seconds = 0.0  # the time constant with which a new machine gets quieter

    def __post_init__(self) -> None:
        times = [point.time for point in self.points]
        if times != sorted(times):
            raise ValueError("the points must be in order of time")


def duty_speeds(machine: Machine) -> tuple[float, ...]:
    """The speeds that suit a machine in `plant_duty`."""
    if machine.rpm_range and not machine.rpm:
        low, high = machine.rpm_range
        return tuple(np.linspace(1, low / high, 25).tolist())
    return (1.0,) if machine.motor and not machine.on_inverter() else THREE_SPEEDS


def plant_duty(
    seconds: float,
    seed: int = 0,
    *,
    hold: float = HOUR / 2,
    faults: tuple[Fault, ...] = (),
    speeds: tuple[float, ...] = THREE_SPEEDS,
    neighbour: Neighbour | None = None,
    standby: bool = False,
) -> Schedule:
    """A random working life: ramps among the speeds, load steps, stops, starts and knocks.

    Something changes every `hold` seconds on average. A longer life begins as the shorter one.
    The neighbour comes and goes as it likes. But a `standby` machine mostly stands still, and its
    neighbour then runs in its place.
    """
    changes, blows, others_changes = np.random.default_rng(seed).spawn(3)
    loads = (1.0, 0.7, 0.4)
    odds = [0.6, 0.15, 0.25] if standby else [0.2, 0.35, 0.45]
    stops = []
    speed, load, time = speeds[0], loads[0], 0.0
    points = [Point(time, speed, load)]
    while time < seconds:
        held = hold * changes.uniform(0.3, 1.7) * (STANDBY_WAIT if standby and not speed else 1)
        if not speed:
            stops.append((time, time + held))
        time += held
        points.append(Point(time, points[-1].speed, points[-1].load))
        change = changes.choice(["stop", "ramp", "load"], p=odds) if speed else "ramp"
        if change == "load":
            load = changes.choice([other for other in loads if other != load])
            time += changes.uniform(0.2, 2)
        else:
            others = [other for other in speeds if other != speed] or [speed]
            speed = changes.choice(others) if change == "ramp" else 0.0
            time += changes.uniform(4, 20)
        # A process never returns to quite the same load.
        carried = float(load * changes.uniform(0.95, 1.05)) if speed else 0.0
        points.append(Point(time, float(speed * (1 + MOTOR_SLIP * (1 - carried))), carried))
    knocks = []
    time = 0.0
    while (time := time + blows.exponential(2 * hold)) < seconds:
        knocks.append(Knock(time, blows.uniform(0.3, 2)))
    if neighbour is None:
        return Schedule(tuple(points), faults, tuple(knocks))
    runs, time = [], 0.0
    while time < seconds:
        start = time + hold * others_changes.uniform(0.5, 4)
        time = start + hold * others_changes.uniform(0.5, 4)
        runs.append((start, time))
    runs = [*stops, (MAX_SECONDS, MAX_SECONDS)] if standby else runs
    neighbours = (structs.replace(neighbour, runs=tuple(runs)),)
    return Schedule(tuple(points), faults, tuple(knocks), neighbours)
