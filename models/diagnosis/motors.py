"""Names an electrical fault from a motor's hum at twice its supply frequency.

A rotor always lags its field. So the hum lies just above a shaft harmonic, the second on a
two-pole motor, and only its exact frequency tells it from misalignment.
"""

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.examination import Examination, Sizes
from gearwarden.models.diagnosis.peaks import Peak, agrees, find_peaks
from gearwarden.models.diagnosis.tracked import Tracked, median
from gearwarden.models.machine.description import Line, Machine, Motor
from gearwarden.models.machine.elements.motor import MOTOR, TWICE_SUPPLY
from gearwarden.models.measure.speed import MAINS_HZ, NOMINAL_TOLERANCE, TALL

WANTED_BINS, LONGEST_SECONDS = 4, 6.0
USUAL_SLIP = 0.012  # of a motor on an inverter
MOST_SLIP = 0.2  # an inverter keeps the slip in Hz, so its share grows as the speed falls
ADVICE = (
    "Check the supply for unbalance and loose connections, and the motor for a soft foot and an "
    "uneven air gap. If the vibration ends the moment the power is cut, it is electrical."
)


def wanted_seconds(machine: Machine, rpm: float) -> float:
    """Enough to part the hum from the nearest shaft harmonic."""
    hum = next((line for line in machine.lines() if line.name == TWICE_SUPPLY), None)
    if hum is None:
        return 0.0
    hz = hum.hz(rpm)
    gap = abs(hz - rpm / 60 * round(hz * 60 / rpm)) if hum.fixed_hz else USUAL_SLIP * hz
    return min(WANTED_BINS / max(gap, 1e-9), LONGEST_SECONDS)


def examine_motor(examination: Examination) -> None:
    hums = [line for line in examination.lines if line.name == TWICE_SUPPLY]
    if hums and (examination.speed_known or hums[0].fixed_hz):
        _examine_hum(examination, hums[0])
    elif not examination.machine.on_inverter():
        # The file lists no motor, but a line at twice the mains is still no shaft's.
        for hz in MAINS_HZ:
            for stretch in examination.stretches:
                hum, _ = _find_hum(examination, stretch, Motor(hz).lines({})[-1])
                if hum and hum.height >= TALL:
                    examination.explain(hum.order, _on_all_channels(examination, hum))


def _examine_hum(examination: Examination, line: Line) -> None:
    stretches = examination.stretches
    hums, merged = zip(*(_find_hum(examination, one, line) for one in stretches), strict=True)
    order, sizes = _sizes(examination, line, hums, "twice_supply")
    for own in sizes:
        examination.note_sizes("electrical", MOTOR, own)
    if not examination.speed_known:
        examination.explain(order)
    for hum in filter(None, hums):
        examination.explain(hum.order, _on_all_channels(examination, hum))
    if large := [own for own in sizes if examination.is_large(own)]:
        worst = max(large, key=examination.rank)
        rms = median([_on_all_channels(examination, hum) for hum in hums])[worst.row]
        if examination.is_in_series(order, worst.row, rms):
            return
        evidence = (
            f"{examination.in_words(worst)}, at {order * examination.rpm / 60:.2f} Hz: twice the "
            f"supply frequency, and {order:.3f} times the speed."
        )
        message = "The motor hums at twice its supply frequency: an electrical fault."
        examination.name("electrical", MOTOR, worst.row, message, ADVICE, evidence)
    elif line.fixed_hz and 2 * sum(map(bool, merged)) > len(merged):
        order, sizes = _sizes(examination, line, merged, "twice_supply_or_harmonic")
        examination.explain(order)
        if large := [own for own in sizes if examination.is_large(own)]:
            examination.diagnosis.unclear.append(
                f"{examination.in_words(max(large, key=examination.rank))}, at "
                f"{line.fixed_hz:g} Hz. That is both twice the supply frequency and "
                f"{order:.0f} times the speed. Cut the power: an electrical hum ends at once."
            )


def _sizes(
    examination: Examination, line: Line, peaks: tuple[Peak | None, ...], label: str
) -> tuple[float, list[Sizes]]:
    nominal = line.hz(examination.rpm) * 60 / examination.rpm
    order = float(median([peak.order for peak in peaks if peak] or [nominal]))
    tall = [peak if peak and peak.height >= TALL else None for peak in peaks]
    rms = median([_on_all_channels(examination, peak) for peak in tall])[:, None]
    if not rms.any():
        # What is not there is no larger than the noise, which then stands in as the baseline.
        floors = [stretch.lines(np.array([order])) for stretch in examination.stretches]
        rms = median([size / heights.clip(1) for size, heights in floors])
        return order, examination.sizes(MOTOR, [label], np.array([order]), rms, 0 * rms)
    return order, examination.sizes(MOTOR, [label], np.array([order]), rms)


def _on_all_channels(examination: Examination, peak: Peak | None) -> Float64s:
    rms = np.zeros(len(examination.channels))
    rms[examination.rows] = peak.rms if peak else 0
    return rms


def _find_hum(
    examination: Examination, stretch: Tracked, line: Line
) -> tuple[Peak | None, Peak | None]:
    """The hum; and else a peak that could as well be the hum as a shaft's harmonic."""
    low, high = (hz * 60 / stretch.rpm for hz in line.span_hz(stretch.rpm))
    if line.order:
        top = max(examination.machine.speed_span() or [stretch.rpm])
        high = low * (1 + min(MOST_SLIP, line.above * max(1, top / stretch.rpm)))
    speed = 1.0 if examination.speed_known else _own_line(examination, stretch, line)
    if speed is None:
        return None, None
    harmonic = speed * round(low / speed)
    others = np.array(
        [
            multiple * other.order
            for other in examination.lines
            if other.order and not (other.fault or other.tolerance)
            for multiple in (1, 2, 3)
        ]
    )
    peaks = find_peaks(stretch, examination.rows, min(low, harmonic * 0.995), high)
    at_harmonic = next((peak for peak in peaks if agrees(stretch, peak.order, harmonic)), None)
    for peak in peaks:
        if peak.order < low or peak is at_harmonic or agrees(stretch, peak.order, others):
            continue
        # A wandering speed gives a tall harmonic small peaks on its flanks.
        on_flank = at_harmonic and peak.height < 0.3 * at_harmonic.height
        if not (on_flank or _is_bearings(examination, peak)):
            return peak, None
    return None, at_harmonic if at_harmonic and at_harmonic.order >= low else None


def _own_line(examination: Examination, stretch: Tracked, hum: Line) -> float | None:
    """The order of the shaft's line near a nominal speed. Mains pick-up may lie just above it."""
    peaks = find_peaks(stretch, examination.rows, 1 - NOMINAL_TOLERANCE, 1 + NOMINAL_TOLERANCE)
    mains = hum.hz(stretch.rpm) / 2 * 60 / stretch.rpm
    tall = (peak.order for peak in peaks if peak.height >= TALL)
    return next((order for order in tall if not agrees(stretch, order, mains)), None)


def _is_bearings(examination: Examination, peak: Peak) -> bool:
    """Late in its life, a damaged bearing shakes the machine at its defect rate."""
    named = {(finding.fault, finding.part) for finding in examination.diagnosis.findings}
    return any(
        abs(peak.order / line.order / multiple - 1) <= line.tolerance
        for line in examination.lines
        if line.order and (line.fault, line.part) in named
        for multiple in (1, 2, 3)
        if line.kind == "bearing"
    )
