"""Names what the flow does to a pump or a fan: a high vane pass, and cavitation."""

import math
from typing import NamedTuple

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.examination import Examination, Sizes
from gearwarden.models.diagnosis.modulation import (
    USABLE,
    band_power,
    modulation_spectrum,
    without_tones,
)
from gearwarden.models.diagnosis.tracked import Tracked, median
from gearwarden.models.machine.description import Rotor
from gearwarden.models.machine.elements.motor import TWICE_SUPPLY
from gearwarden.models.measure.speed import NOMINAL_TOLERANCE, TALL
from gearwarden.models.measure.velocity import velocity_gains

PASS_HARMONICS = np.arange(1.0, 4)
# Looseness lifts a shaft's harmonics alike, so the vanes' must stand above those beside it. With
# two vanes it is also misalignment's own line, and must stand all but alone.
OVER_NEIGHBOURS, OVER_NEIGHBOURS_OF_TWO = 1.5, 6.0
SIDEBAND_SHARE = 0.15  # vanes are never quite alike, so their line has the shaft's sidebands
PASS_ADVICE = {
    "pump": "Check that the pump runs near its duty point: valves, flow and suction. Then look "
    "for a blocked or worn impeller, and at the gap to the cutwater.",
    "fan": "Check dampers, filters and the inlet for a restriction, and that the fan runs near its "
    "duty point. Then look for damaged or fouled blades.",
}

HISS_HZ = 1000.0  # bubbles are heard above this, or above a quarter of a lower sample rate
LEAST_RATE = 2000.0
HISS_FRAMES = 9
FLOOR_TO_POWER = 4 / math.pi / 3  # from the mean amplitude of noise under a Hann window
HISS_GROWN = 2.5  # times the baseline, which is more than flow and load do
# In m/s² RMS, where there is no baseline. Large sound pumps reach the first.
HISS_SUSPECT, HISS_LOUD = 3.0, 10.0
RHYTHM_ORDERS = 30
RHYTHM_DEPTH = 0.05
CAVITATION_ADVICE = (
    "Check the suction: level, strainer, valves and air leaks. Check that the flow is near the "
    "duty point. If those are sound, a dry bearing can hiss alike: grease it and measure again."
)


def examine_vane_pass(examination: Examination) -> None:
    for rotor in examination.machine.rotors:
        # A single vane passes at the shaft's own speed, where it cannot be told from unbalance.
        if rotor.blades and rotor.blades > 1 and examination.follows(rotor.shaft):
            _examine_pass(examination, rotor, rotor.blades)


def _examine_pass(examination: Examination, rotor: Rotor, blades: int) -> None:
    shaft, passing = examination.shafts[rotor.shaft].order, blades * PASS_HARMONICS
    multiples = np.r_[passing, passing - 1, passing + 1]
    rms, heights = examination.measure(rotor.shaft, multiples)
    kept = examination.unexplained(shaft * multiples, rms, 0.0)
    for multiple in range(1, 6):
        examination.explain(shaft * blades * multiple)
    labels = [f"vanes_{k:.0f}x{side}" for side in ("", "-1", "+1") for k in PASS_HARMONICS]
    own = (np.arange(multiples.size) < passing.size).astype(np.float64)
    margin = OVER_NEIGHBOURS_OF_TWO if blades == 2 else OVER_NEIGHBOURS
    high: list[Sizes] = []
    doubtful: list[Sizes] = []
    for every in examination.sizes(rotor.name, labels, shaft * multiples, rms, heights):
        sizes = every.only(own * kept[every.row])
        examination.note_sizes("vane_pass", rotor.name, sizes)
        tallest = int(sizes.excess.argmax())
        line = shaft * passing[tallest], sizes.row, rms[sizes.row, tallest]
        tall = heights[sizes.row, tallest] >= TALL
        if tall and examination.is_large(sizes) and not examination.is_in_series(*line):
            beside = every.excess[tallest + passing.size :: passing.size].max()
            (high if sizes.excess[tallest] >= margin * beside else doubtful).append(sizes)
    hz = shaft * blades * examination.rpm / 60
    if high:
        for side in (-1, 1):
            examination.explain(shaft * (blades + side), SIDEBAND_SHARE * rms[:, 0])
        worst = max(high, key=examination.rank)
        message = f"High {rotor.passing} on {rotor.kind} {rotor.name}: the flow is disturbed."
        evidence = f"{examination.in_words(worst)}, at {hz:.1f} Hz and its harmonics."
        advice = PASS_ADVICE[rotor.kind]
        hums = (
            line.span_hz(examination.rpm) for line in examination.lines if line.name == TWICE_SUPPLY
        )
        if any(low <= hz <= top for low, top in hums):
            advice += " The motor hums at this frequency too: a hum ends as the power is cut."
        examination.name("vane_pass", rotor.name, worst.row, message, advice, evidence)
    elif doubtful and blades == 2:
        examination.diagnosis.unclear.append(
            f"{examination.in_words(max(doubtful, key=examination.rank))}, at {hz:.1f} Hz. That is "
            f"both the {rotor.passing} of {rotor.name} and the line of misalignment."
        )


class _Hiss(NamedTuple):
    row: int
    level: float  # m/s² RMS if the channel's unit is one of motion
    healthy: float
    excess: float  # over the level at which it is named


def examine_cavitation(examination: Examination) -> None:
    """Random noise at high frequencies, in which no part's rhythm shows. It needs no speed."""
    pumps = [rotor for rotor in examination.machine.rotors if rotor.kind == "pump"]
    if not pumps:
        return
    if examination.stretches[0].per_turn * examination.rpm / 60 < LEAST_RATE:
        examination.diagnosis.limits.append(
            f"Cavitation was not looked for: that needs {LEAST_RATE:.0f} samples a second."
        )
        return
    pump = pumps[0]
    worst = max((_hiss(examination, row) for row in examination.rows), key=lambda one: one.excess)
    least = 1 if worst.healthy else HISS_SUSPECT / HISS_LOUD
    if worst.excess >= least:
        share = float(median([_lasting_share(one, worst.row) for one in examination.stretches]))
        worst = worst._replace(level=share * worst.level, excess=share * worst.excess)
    examination.note_strength("cavitation", pump.name, HISS_GROWN * worst.excess)
    if worst.excess < least or _has_other_cause(examination, worst):
        return
    channel = examination.channels[worst.row].label
    level = (
        f"{worst.level:.1f} m/s² RMS of random" if examination.is_motion(worst.row) else "Random"
    )
    evidence = f"{level} noise at high frequencies on {channel}"
    if worst.healthy:
        evidence += f", {20 * math.log10(worst.level / worst.healthy):.0f} dB over the baseline"
    evidence += ", with no rhythm of a bearing or a gear in it."
    if worst.excess < 1:
        examination.diagnosis.unclear.append(
            f"{evidence} That may be cavitation, but some sound pumps hiss as loudly. A healthy "
            "recording as the baseline would tell."
        )
        return
    message = f"Cavitation in pump {' or '.join(one.name for one in pumps)}."
    examination.name("cavitation", pump.name, worst.row, message, CAVITATION_ADVICE, evidence)


def _hiss_bins(stretch: Tracked) -> tuple[int, int]:
    bins, bin_hz = stretch.spectrum.shape[1], stretch.rpm / 60 / stretch.turns
    return int(min(HISS_HZ / bin_hz, bins / 2)), int(USABLE * bins)


def _hiss(examination: Examination, row: int) -> _Hiss:
    channel, levels = examination.channels[row], []
    for stretch in examination.stretches:
        first, last = _hiss_bins(stretch)
        floor = stretch.amplitudes[row, first:last] / stretch.ratios[row, first:last].clip(1e-9)
        if examination.is_motion(row):
            hz = np.arange(first, last) * (stretch.rpm / 60 / stretch.turns)
            floor *= velocity_gains(channel.unit, hz) * (1e-3 * math.tau) * hz
        levels.append(math.sqrt(FLOOR_TO_POWER * np.vecdot(floor, floor)))
    level, key = float(median(levels)), f"{channel.name}.hiss"
    examination.diagnosis.metrics[key] = level
    # The noise of a flow grows with about the square of its speed.
    faster = max(
        1, examination.speed_known * examination.rpm / examination.baseline.get("rpm", math.inf)
    )
    healthy = examination.baseline.get(key, 0.0) * faster**2
    if healthy:
        return _Hiss(row, level, healthy, level / healthy / HISS_GROWN)
    return _Hiss(row, level, 0.0, level / HISS_LOUD * examination.is_motion(row))


def _lasting_share(stretch: Tracked, row: int) -> float:
    """How much of the noise's RMS is there for most of the time, unlike a knock's."""
    frames = np.array_split(
        band_power(without_tones(stretch, row, *_hiss_bins(stretch))), HISS_FRAMES
    )
    powers = np.array([frame.mean() for frame in frames], np.float64).clip(1e-30)
    return min(1.0, math.sqrt(np.median(powers) / powers.mean()))


def _has_other_cause(examination: Examination, hiss: _Hiss) -> bool:
    """Blows and rubbing lift the noise too, and so does a change of the sensor's gain."""
    quiet = ("unbalance", "misalignment", "vane_pass", "electrical", "belt")
    if any(finding.fault not in quiet for finding in examination.diagnosis.findings):
        return True
    key = f"input.{examination.channels[hiss.row].name}.1x"
    before, now = examination.baseline.get(key), examination.diagnosis.metrics.get(key)
    if before and now and hiss.healthy and now / before > 0.7 * hiss.level / hiss.healthy:
        return True
    rhythms = [_has_rhythm(examination, stretch, hiss.row) for stretch in examination.stretches]
    return 2 * sum(rhythms) >= len(rhythms)


def _has_rhythm(examination: Examination, stretch: Tracked, row: int) -> bool:
    """Bubbles may come with the passing vanes or the turning shaft, but at no other rate."""
    first, last = _hiss_bins(stretch)
    lines = min(int(RHYTHM_ORDERS * stretch.turns), (last - first) // 4)
    orders = np.arange(lines) / stretch.turns
    slack = 0.003 if examination.speed_known else NOMINAL_TOLERANCE
    foreign = orders > 0.3
    for allowed in _flow_orders(examination):
        foreign &= np.abs(orders - allowed) > 3 / stretch.turns + slack * allowed
    for start, stop in ((first, last), (first, (first + last) // 2), ((first + last) // 2, last)):
        depths, heights = modulation_spectrum(without_tones(stretch, row, start, stop), lines)
        if (foreign & (heights >= TALL) & (depths >= RHYTHM_DEPTH)).any():
            return True
    return False


def _flow_orders(examination: Examination) -> Float64s:
    multiples = np.arange(1.0, 5)
    return np.concatenate(
        [
            examination.shafts[rotor.shaft].order * np.r_[1, 2, (rotor.blades or 1) * multiples]
            for rotor in examination.machine.rotors
        ]
    )
