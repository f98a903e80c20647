"""Names unbalance, misalignment and looseness from the velocity at a shaft's harmonics.

Only the lines that no listed element explains are counted.
"""

import math
from typing import NamedTuple

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.examination import APART_BINS, Examination, Sizes
from gearwarden.models.diagnosis.results import Fault
from gearwarden.models.diagnosis.tracked import median
from gearwarden.models.measure.speed import NOMINAL_TOLERANCE, TALL

HARMONICS = np.arange(1.0, 11)
FEWEST_TURNS = 5  # for the harmonics to stand apart
# The harmonics that make each fault's pattern.
PATTERNS: dict[Fault, slice] = {
    "unbalance": np.s_[:1],
    "misalignment": np.s_[1:3],
    "looseness": np.s_[2:],
}
# Unbalance pulls outwards. Shafts that meet at an angle push along their length as hard.
AXIAL_SHARE = 0.8
SIGNS: dict[Fault, str] = {
    "unbalance": "nearly all at the shaft's own speed",
    "misalignment": "much of it at twice the shaft's speed",
    "looseness": "in a long series of the shaft's harmonics",
}
AXIAL_SIGN = "along the shaft as much as across it"
ADVICE: dict[Fault, str] = {
    "unbalance": "Look for deposits, a lost part or a bent shaft, then balance the rotor.",
    "misalignment": "Check the coupling, the alignment and the feet.",
    "looseness": "Check the bolts, the foundation and the bearings' fits.",
}


class _Pattern(NamedTuple):
    fault: Fault
    shaft: str
    sizes: Sizes
    sign: str


def examine_shafts(examination: Examination) -> None:
    machine, limits = examination.machine, examination.diagnosis.limits
    patterns = []
    for name, shaft in examination.shafts.items():
        # Near a nominal speed, a tall line could be a belt's as well as a shaft's.
        if not (examination.follows(name) or (machine.rpm and not machine.belts)):
            continue
        if examination.turns * shaft.order < FEWEST_TURNS:
            limits.append(
                f"The harmonics of shaft {name} were not examined: that needs {FEWEST_TURNS} of "
                "its turns without a break."
            )
        else:
            patterns += _find_patterns(examination, name)
    if machine.reciprocating and not examination.baseline:
        limits.append(
            "Pistons shake a machine at its shaft's harmonics, so unbalance, misalignment and "
            "looseness show only against a baseline."
        )
    else:
        _name(examination, patterns)


def _find_patterns(examination: Examination, shaft: str) -> list[_Pattern]:
    orders = examination.shafts[shaft].order * HARMONICS
    if examination.follows(shaft):
        rms, heights = examination.measure(shaft, HARMONICS)
    else:
        # With no speed found, the only tall lines there can be are the first two.
        rms, heights = median([s.lines(orders, NOMINAL_TOLERANCE) for s in examination.stretches])
        heights[:, 2:] = 0
    kept = examination.unexplained(
        orders, rms, 0 if examination.follows(shaft) else NOMINAL_TOLERANCE
    )
    labels = [f"{k:.0f}x" for k in HARMONICS]
    every = examination.sizes(shaft, labels, orders, rms, heights)
    every = [sizes.only(kept[sizes.row]) for sizes in every]
    patterns = []
    for sizes in every:
        for fault, lines in PATTERNS.items():
            examination.note_sizes(fault, shaft, Sizes(sizes.row, sizes.now[lines], sizes.healthy))
        tall = (heights * kept)[sizes.row].max() >= TALL
        if not (tall and examination.is_large(sizes, share=1.0)):
            continue
        named = _read_pattern(sizes, examination.machine.motor is not None)
        if examination.channels[sizes.row].direction != "axial" or named == "looseness":
            patterns += [_Pattern(named, shaft, sizes, SIGNS[named])] if named else []
        elif _is_mostly_axial(examination, sizes, every):
            examination.note_sizes("misalignment", shaft, sizes)
            patterns.append(_Pattern("misalignment", shaft, sizes, AXIAL_SIGN))
        elif named == "misalignment":
            patterns.append(_Pattern(named, shaft, sizes, SIGNS[named]))
    if any(pattern.sign == AXIAL_SIGN for pattern in patterns):
        return [pattern for pattern in patterns if pattern.fault != "unbalance"]
    return patterns


def _is_mostly_axial(examination: Examination, axial: Sizes, every: list[Sizes]) -> bool:
    """It is compared with the radial sensors at its own place, if there are any."""
    channels = examination.channels
    others = [
        s for s in every if channels[s.row].direction != "axial" and examination.is_motion(s.row)
    ]
    beside = [s for s in others if channels[s.row].place == channels[axial.row].place]
    radial = [sizes.excess[:2].max() for sizes in beside or others]
    comparable = radial and examination.is_motion(axial.row) and axial.excess.argmax() < 2
    return bool(comparable and axial.excess.max() >= AXIAL_SHARE * max(radial))


def _read_pattern(lines: Sizes, hum_is_known: bool) -> Fault | None:
    sizes, largest = lines.excess, lines.excess.max()
    # A resonance lifts a few harmonics of a sound rotor too, unless the baseline has ruled it out.
    series = 4 if lines.healthy.any() else 5
    if np.count_nonzero(sizes[3:] >= 0.1 * largest) >= series and sizes[:2].max() >= 0.5 * largest:
        return "looseness"
    if sizes[0] >= 2 * math.hypot(*sizes[1:]):  # four fifths of the power
        return "unbalance"
    # Twice a two-pole motor's speed is all but twice its supply frequency, which hums alone.
    low = math.hypot(*sizes[:4]) >= 2 * math.hypot(*sizes[4:])
    if low and sizes[1] >= 0.75 * largest and (hum_is_known or not _is_alone(sizes)):
        return "misalignment"
    return None


def _is_alone(sizes: Float64s) -> bool:
    """Whether the second harmonic has no company."""
    return bool(max(sizes[0], sizes[2]) < 0.15 * sizes[1])


def _name(examination: Examination, patterns: list[_Pattern]) -> None:
    """The largest pattern keeps its lines: one shaft's harmonic may be another's speed."""
    taken = np.empty(0)
    if any(finding.fault == "gear_local" for finding in examination.diagnosis.findings):
        # A blow in every turn makes a long series of harmonics too.
        patterns = [pattern for pattern in patterns if pattern.fault != "looseness"]
    totals: dict[str, float] = {}
    for _, shaft, sizes, _ in patterns:
        # Of two shafts that share one line and show no other, it is the one turning at that rate.
        total = examination.rank(sizes) * math.hypot(*sizes.excess) / sizes.excess.max()
        totals[shaft] = max(total / (1 + _is_alone(sizes.excess)), totals.get(shaft, 0))
    patterns.sort(key=lambda one: (-totals[one.shaft], -examination.rank(one.sizes)))
    for fault, shaft, sizes, sign in patterns:
        orders, excess = examination.shafts[shaft].order * HARMONICS, sizes.excess
        if (np.abs(taken - orders[excess.argmax()]) * examination.turns < APART_BINS).any():
            continue
        taken = np.r_[taken, orders[excess >= 0.05 * excess.max()]]
        message = f"{fault.capitalize()} of shaft {shaft}."
        evidence = f"{examination.in_words(sizes)}, {sign}."
        examination.name(fault, shaft, sizes.row, message, ADVICE[fault], evidence)
