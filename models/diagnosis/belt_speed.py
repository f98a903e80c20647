"""The motor's speed on a belt drive.

Two shafts and the belt each make a series of harmonics, and some member of one series often lies
where the motor's own line could. So the speeds are found together, as the pair of peaks whose
series account for the most of the spectrum.
"""

import numpy as np
from numpy.typing import NDArray

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.examination import vibration_rows
from gearwarden.models.diagnosis.peaks import AGREEMENT_BINS, WANDER, find_peaks
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.machine.description import INPUT_SHAFT, Line, Machine
from gearwarden.models.machine.elements.motor import TWICE_SUPPLY
from gearwarden.models.measure.speed import NOMINAL_TOLERANCE, SHAFT_HARMONICS, TALL

LEAST_HEIGHT = 4.0
MOST_PEAKS = 60
CLEAR_LEAD = 0.5  # in peaks, over any other speed
HARMONICS = np.arange(1.0, SHAFT_HARMONICS + 1)


def belt_drive_rpm(machine: Machine, steady: Tracked) -> float | None:
    """None unless the input shaft drives a belt, and both shafts' lines show one speed clearly."""
    belt = next((one for one in machine.belts if machine.driving_shaft(one) == INPUT_SHAFT), None)
    span, rows = machine.speed_span(), vibration_rows(machine)
    if not (belt and span and rows):
        return None
    low = span[0] * (1 - NOMINAL_TOLERANCE) / steady.rpm
    high = span[1] * (1 + NOMINAL_TOLERANCE) / steady.rpm
    lines, driven = machine.lines(), machine.shafts()[belt.name]
    blades = [rotor.blades for rotor in machine.rotors if rotor.blades and rotor.shaft == belt.name]
    multiples = np.r_[HARMONICS, blades, np.multiply(blades, 2)]
    peaks = find_peaks(steady, rows, 0, high * max(HARMONICS[-1], driven.order * multiples.max()))
    peaks = [peak for peak in peaks if peak.height >= LEAST_HEIGHT][:MOST_PEAKS]
    places = np.array([peak.order for peak in peaks])
    worths = np.array([min(peak.height / TALL, 1) for peak in peaks])

    def on(orders: Float64s, numbers: Float64s | float) -> NDArray[np.bool]:
        """Which peaks lie at these lines. A harmonic's place is known less well than the first."""
        reach = AGREEMENT_BINS / steady.turns * np.sqrt(numbers) / 2 + WANDER * orders
        return np.asarray((np.abs(places[:, None] - orders) <= reach).any(axis=1))

    scores: dict[float, float] = {}
    for motor in places[(low <= places) & (places <= high)].tolist():
        shares = places / (motor * driven.order)
        for shaft in places[(1 - driven.below <= shares) & (shares <= 1 + driven.above)].tolist():
            known = on(motor * HARMONICS, HARMONICS) | on(shaft * multiples, multiples)
            for line in lines:
                if line.kind == "belt" or line.name == TWICE_SUPPLY:
                    series = HARMONICS[: 5 if line.kind == "belt" else 1]
                    starts = _starts(line, places, series, motor * steady.rpm, steady.rpm)
                    tried = [known | on(start * series, series) for start in starts]
                    known = max([known, *tried], key=lambda one: one @ worths)
            scores[motor] = max(float(known @ worths), scores.get(motor, 0.0))
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    if not ranked or (len(ranked) > 1 and scores[ranked[0]] - scores[ranked[1]] < CLEAR_LEAD):
        return None
    return ranked[0] * steady.rpm


def _starts(
    line: Line, places: Float64s, series: Float64s, rpm: float, unit_rpm: float
) -> list[float]:
    """The line's possible places at `rpm`, each of which puts one of its series on a peak."""
    low, high = (hz * 60 / unit_rpm for hz in line.span_hz(rpm))
    starts = (places[:, None] / series).ravel()
    return list(starts[(low <= starts) & (starts <= high)])
