"""The motor's speed, where a belt or a planetary stage fills the spectrum with series of lines.

Some member of one series often lies where the motor's own line could. So each possible speed is
tried against the whole machine, and the one whose lines account for the most peaks is taken.
"""

import numpy as np
from numpy.typing import NDArray

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.examination import vibration_rows
from gearwarden.models.diagnosis.peaks import AGREEMENT_BINS, WANDER, find_peaks
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.machine.description import INPUT_SHAFT, Belt, Line, Machine, Planetary
from gearwarden.models.machine.elements.motor import TWICE_SUPPLY
from gearwarden.models.measure.speed import NOMINAL_TOLERANCE, SHAFT_HARMONICS, TALL

LEAST_HEIGHT = 4.0
MOST_PEAKS = 60
SAME_SPEED = 0.004
CLEAR_LEAD = 0.5  # in peaks, over any other speed
HARMONICS = np.arange(1.0, SHAFT_HARMONICS + 1)
BELT_HARMONICS = HARMONICS[:5]
MESH_PEAKS = 4  # the tallest, each of which is tried as every line near the mesh
MOST_FROM_DAMAGE = 1.5
UNSEEN_SHAFT = 2.5  # in peaks: what a speed lacks if the motor's own line is not there


class _Peaks:
    """The tallest peaks up to an order. Orders are those of the stretch's assumed speed."""

    def __init__(self, machine: Machine, steady: Tracked, top: float) -> None:
        places: list[float] = []
        heights = []
        for peak in find_peaks(steady, vibration_rows(machine), 0, top):
            if peak.height < LEAST_HEIGHT or len(places) == MOST_PEAKS:
                break
            # A wandering speed splits a tall line.
            if all(abs(peak.order - place) > 2 * WANDER * place for place in places):
                places.append(peak.order)
                heights.append(peak.height)
        self.places, self.worths = np.array(places), np.minimum(np.array(heights) / TALL, 1)
        self._steady = steady

    def between(self, low: float, high: float) -> list[float]:
        return list(self.places[(low <= self.places) & (self.places <= high)].tolist())

    def on(self, orders: Float64s, numbers: Float64s | float = 1.0) -> NDArray[np.bool]:
        """Which peaks lie at these lines. A harmonic's place is known less well than the first."""
        reach = AGREEMENT_BINS / self._steady.turns * np.sqrt(numbers) / 2 + WANDER * orders
        return np.asarray((np.abs(self.places[:, None] - orders) <= reach).any(axis=1))

    def with_best(self, known: NDArray[np.bool], more: list[NDArray[np.bool]]) -> NDArray[np.bool]:
        return max([known, *(known | one for one in more)], key=lambda one: one @ self.worths)

    def with_series(
        self, known: NDArray[np.bool], line: Line, series: Float64s, motor: float
    ) -> NDArray[np.bool]:
        """Adds the harmonics of a loose line, from wherever in its span explains the most."""
        low, high = (hz * 60 / self._steady.rpm for hz in line.span_hz(motor * self._steady.rpm))
        starts = (self.places[:, None] / series).ravel()
        starts = starts[(low <= starts) & (starts <= high)]
        return self.with_best(known, [self.on(start * series, series) for start in starts])


def fitted_rpm(machine: Machine, steady: Tracked) -> float | None:
    """None unless the input shaft drives such a stage, and the lines show one speed clearly."""
    stages = [one for one in machine.stages() if machine.driving_shaft(one) == INPUT_SHAFT]
    span = machine.speed_span()
    if not (stages and span and vibration_rows(machine)):
        return None
    low = span[0] * (1 - NOMINAL_TOLERANCE) / steady.rpm
    high = span[1] * (1 + NOMINAL_TOLERANCE) / steady.rpm
    if isinstance(stages[0], Belt):
        scores = _belt_scores(machine, stages[0], steady, low, high)
    elif isinstance(stages[0], Planetary) and machine.rpm_range:
        scores = _planetary_scores(machine, stages[0], steady, low, high)
    else:
        return None
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    rivals = [score for motor, score in scores.items() if abs(motor / best - 1) > SAME_SPEED]
    return best * steady.rpm if scores[best] >= max([1, *rivals]) + CLEAR_LEAD else None


def _belt_scores(
    machine: Machine, belt: Belt, steady: Tracked, low: float, high: float
) -> dict[float, float]:
    """For each peak that could be the motor's and has another that could be the driven shaft's."""
    driven = machine.shafts()[belt.name]
    blades = [rotor.blades for rotor in machine.rotors if rotor.blades and rotor.shaft == belt.name]
    multiples = np.r_[HARMONICS, blades, np.multiply(blades, 2)]
    peaks = _Peaks(machine, steady, high * max(HARMONICS[-1], driven.order * multiples.max()))
    loose = [(line, BELT_HARMONICS) for line in machine.lines() if line.kind == "belt"]
    loose += _hum(machine)
    scores: dict[float, float] = {}
    for motor in peaks.between(low, high):
        unslipped = motor * driven.order
        for shaft in peaks.between(unslipped * (1 - driven.below), unslipped * (1 + driven.above)):
            known = peaks.on(motor * HARMONICS, HARMONICS) | peaks.on(shaft * multiples, multiples)
            for line, series in loose:
                known = peaks.with_series(known, line, series, motor)
            scores[motor] = max(float(known @ peaks.worths), scores.get(motor, 0.0))
    return scores


def _planetary_scores(
    machine: Machine, stage: Planetary, steady: Tracked, low: float, high: float
) -> dict[float, float]:
    carrier = stage.carrier(machine.shafts()).order
    near_mesh = carrier * stage.usual_lines(harmonics=1, sidebands=1)
    sound = np.r_[
        HARMONICS,
        stage.ratio * HARMONICS[:3],
        carrier * stage.usual_lines(harmonics=2, sidebands=2),
    ]
    teeth = [carrier * rate for rate in stage.tooth_rates().values()]
    mesh, hum = carrier * stage.ring, _hum(machine)
    # A damaged tooth makes the harmonics of its rate, or sidebands about the mesh.
    damage = [np.r_[rate * np.arange(1.0, 21), mesh + rate * np.arange(-4.0, 5)] for rate in teeth]
    peaks = _Peaks(machine, steady, high * 2.2 * mesh)
    tallest = peaks.between(low * near_mesh[0], high * near_mesh[-1])[:MESH_PEAKS]
    motors = [*peaks.between(low, high), *np.divide.outer(tallest, near_mesh).ravel().tolist()]
    scores = {}
    for motor in (motor for motor in motors if low <= motor <= high):
        known = peaks.on(motor * sound)
        for line, series in hum:
            known = peaks.with_series(known, line, series, motor)
        # Any long series fits a tooth at some speed, so damage only helps to break a tie.
        damaged = peaks.with_best(known, [peaks.on(motor * orders) for orders in damage])
        worth = known @ peaks.worths + min((damaged & ~known) @ peaks.worths, MOST_FROM_DAMAGE)
        scores[motor] = float(worth) - UNSEEN_SHAFT * (not peaks.on(np.array([motor])).any())
    return scores


def _hum(machine: Machine) -> list[tuple[Line, Float64s]]:
    return [(line, HARMONICS[:2]) for line in machine.lines() if line.name == TWICE_SUPPLY]
