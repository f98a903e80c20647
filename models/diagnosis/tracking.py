"""Brings a stretch to even steps of shaft angle, so that every line stands at a fixed order."""

from typing import Literal

import numpy as np

from gearwarden.kernels.envelope import fast_length, fast_length_within, low_passed
from gearwarden.kernels.orders import resample_by_angle
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.diagnosis.drive_speed import fitted_rpm
from gearwarden.models.diagnosis.examination import vibration_rows
from gearwarden.models.diagnosis.following import (
    GEARED_RANGE,
    LOCK_ORDERS,
    exact_meshes,
    follow,
    lock,
    sharpness,
    speed_lines,
    steady_rpm,
)
from gearwarden.models.diagnosis.results import Stretch
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.speed import (
    SHAFT_HARMONICS,
    VISIBLE,
    measure_speed,
    search_span,
    working_rpm,
)
from gearwarden.models.measure.tacho import extend_line

FEWEST_SAMPLES = 128
FEWEST_TURNS = 2
RPM_CHANNEL_TOLERANCE = 0.015
SHARPER = 0.3  # by which a changing speed must beat a steady one
KEPT = 0.8  # of the height of the shaft's line
WIDEST_SWING = 3.0  # of the speed within a stretch; more is a start or a stop


def track(machine: Machine, stretch: Stretch, rate: float) -> Tracked | None:
    """None where the speed is unknown, or the stretch is too short or holds a start or stop."""
    count = stretch.samples.shape[1]
    if count < FEWEST_SAMPLES:
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        means = stretch.samples.mean(axis=1, keepdims=True)
        samples = np.ascontiguousarray(stretch.samples - means, np.float32)
    samples[~np.isfinite(means[:, 0])] = 0  # such a channel is a sensor fault, not evidence
    if stretch.turns is not None:
        return _from_sensor(machine, samples, rate, stretch.turns)
    rpm = working_rpm(machine, stretch.rpm)
    if not rpm or not FEWEST_TURNS <= count / rate * rpm / 60 <= count / 4:
        return None
    return _from_spectrum(machine, samples, rate, rpm, stretch.rpm)


def _from_sensor(
    machine: Machine, samples: Float32s, rate: float, turns: Float64s
) -> Tracked | None:
    advances = np.diff(turns[:: len(turns) // 16])
    turning = FEWEST_TURNS <= turns[-1] - turns[0] <= len(turns) / 4
    if not (turning and advances.max() <= WIDEST_SWING * advances.min()):
        return None
    if machine.indices("tacho"):
        return _resampled(samples, rate, turns, "sensor", locked=True)
    # A drive's speed output is a little off, and lags.
    rough = _resampled(samples, rate, turns, "sensor")
    rough_rate = rough.per_turn * rough.rpm / 60
    rpm = steady_rpm(machine, rough.samples, rough_rate, rough.rpm, RPM_CHANNEL_TOLERANCE)
    if rpm is None:
        return rough
    angles = turns - turns[0]
    if (locked := lock(machine, rough, angles, rpm / rough.rpm)) is None:
        return _resampled(samples, rate, angles * (rpm / rough.rpm), "sensor")
    return _resampled(samples, rate, locked, "sensor", locked=True)


def _from_spectrum(
    machine: Machine, samples: Float32s, rate: float, nominal: float, stated: float | None
) -> Tracked:
    count = fast_length_within(samples.shape[1])
    steady = Tracked(samples[:, :count], 60 * rate / nominal, nominal, "nominal")
    # The lines that tell the speed lie low, so the search runs at a fraction of the rate.
    orders, _ = speed_lines(machine, steady.turns, count // 2)
    fastest = (search_span(machine, stated) or (nominal, nominal))[1]
    searched = max(SHAFT_HARMONICS, 1.5 * max(exact_meshes(machine), default=0)) * fastest / nominal
    needed = 2.2 * max(searched, 1.7 * orders.max(initial=0)) * steady.turns
    low_count = min(count, fast_length(max(FEWEST_SAMPLES, int(needed))))
    low, low_rate = low_passed(steady.spectrum, low_count), rate * low_count / count
    low[[row not in vibration_rows(machine) for row in range(len(low))]] = 0

    rpm = fitted_rpm(machine, steady)
    if not rpm and (speed := measure_speed(machine, low, low_rate, stated)):
        rpm = speed.rpm
    turns, locked = _read_angles(machine, low, low_rate, nominal, rpm)
    if turns is None:
        return steady.at_speed(rpm) if rpm else steady
    stride = max(1, int(30 * low_rate / (rpm or nominal)))  # the angle is smooth within a turn
    knots = np.arange(0, low_count, stride)
    places = np.linspace(0, count - 1, min(count, 16 * len(knots)))
    turns = extend_line(places, knots * (count / low_count), turns[knots])
    del steady  # its spectrum is as large as the signal
    return _resampled(samples[:, :count], rate, turns, "spectrum", locked)


def _read_angles(
    machine: Machine, samples: Float32s, rate: float, nominal: float, rpm: float | None
) -> tuple[Float64s | None, bool]:
    """The shaft's angle at each sample, and whether it is locked to a line's phase.

    There are no angles where a steady speed fits as well; `rpm` is that speed, if one was found.
    """
    geared = bool(exact_meshes(machine))
    best = Tracked(samples, 60 * rate / (rpm or nominal), rpm or nominal, "spectrum")
    # A mesh is followed from far off, and may show that a steady comb was another shaft's.
    in_reach = geared and machine.rpm and GEARED_RANGE[0] < best.rpm / nominal < GEARED_RANGE[1]
    nominal = nominal if in_reach else best.rpm
    turns = None
    if rpm and geared:
        turns = lock(machine, best, np.arange(samples.shape[1]) / best.per_turn)
    locked = turns is not None
    paths = follow(machine, samples, rate, nominal)
    if locked:
        # The lock has already followed whatever keeps the mesh line within its band.
        reach = LOCK_ORDERS / 2 / max(exact_meshes(machine))
        paths = [p for p in paths if np.abs(np.diff(p) * best.per_turn - 1).max() > reach]
    if not paths:
        return turns, locked
    if turns is not None:
        best = _resampled(samples, rate, turns, "spectrum")
    bar = sharpness(machine, best, nominal) + SHARPER
    # A path that loses the shaft's own line has followed a bearing's.
    least_height = KEPT * _shaft_height(best) if rpm and not geared else 0.0
    for path in paths:
        refined = lock(machine, _resampled(samples, rate, path, "spectrum"), path - path[0])
        angles = path if refined is None else refined
        followed = _resampled(samples, rate, angles, "spectrum")
        score = sharpness(machine, followed, nominal)
        if score > bar and _shaft_height(followed) >= least_height:
            turns, locked, bar = angles, refined is not None, score
    return turns, locked


def _shaft_height(tracked: Tracked) -> float:
    return max(float(tracked.lines(np.ones(1))[1].max()), VISIBLE)


def _resampled(
    samples: Float32s,
    rate: float,
    turns: Float64s,
    speed_from: Literal["spectrum", "sensor"],
    locked: bool = False,
) -> Tracked:
    total = float(turns[-1] - turns[0])
    count = fast_length(samples.shape[1])  # a length whose transform is fast
    per_turn = (count - 1) / total
    rpm = 60 * rate * total / (samples.shape[1] - 1)
    return Tracked(resample_by_angle(samples, turns, per_turn), per_turn, rpm, speed_from, locked)
