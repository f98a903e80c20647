"""Names unbalance, misalignment and looseness from the velocity at a shaft's harmonics.

Every rotor has some of each, so a pattern is named only where it is large: past the B/C limit of
ISO 20816-3, or grown since the baseline by the quarter of it that the standard calls significant.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.results import Diagnosis, Finding
from gearwarden.models.diagnosis.tracked import Tracked, median
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.speed import NOMINAL_TOLERANCE, TALL, VISIBLE
from gearwarden.models.measure.velocity import ZONE_LIMITS, velocity_gains, zone_limits

HARMONICS = np.arange(1.0, 11)
FEWEST_TURNS = 5  # for the harmonics to stand apart
STEADY_SLACK = 0.003
SIGNIFICANT = 0.25
GROWN = 2.0  # times the baseline
# The harmonics that make each fault's pattern.
PATTERNS = {"unbalance": np.s_[:1], "misalignment": np.s_[1:3], "looseness": np.s_[2:]}
SIGNS = {
    "unbalance": "nearly all at the shaft's own speed",
    "misalignment": "much of it at twice the shaft's speed",
    "looseness": "in a long series of the shaft's harmonics",
}
ADVICE = {
    "unbalance": "Look for deposits, a lost part or a bent shaft, then balance the rotor.",
    "misalignment": "Check the coupling, the alignment and the feet.",
    "looseness": "Check the bolts, the foundation and the bearings' fits.",
}


@dataclass(frozen=True)
class _Pattern:
    fault: str
    shaft: str
    channel: str
    orders: Float64s  # of the input shaft
    excess: Float64s  # at each order, over the baseline
    total: float
    words: str


def examine_shafts(
    machine: Machine, stretches: list[Tracked], baseline: Mapping[str, float], diagnosis: Diagnosis
) -> None:
    limit = (zone_limits(machine) or ZONE_LIMITS[2, "rigid"])[1]
    channels = [machine.channels[i] for i in machine.indices("waveform")]
    patterns = []
    for shaft, order in machine.shaft_orders().items():
        usable = [stretch for stretch in stretches if stretch.turns * order >= FEWEST_TURNS]
        if not usable:
            diagnosis.limits.append(
                f"The harmonics of shaft {shaft} were not examined: that needs {FEWEST_TURNS} of "
                "its turns without a break."
            )
            continue
        orders = order * HARMONICS
        rms, ratios = median([_lines(machine, stretch, orders) for stretch in usable])
        hz = orders * median([stretch.rpm for stretch in usable]) / 60
        for channel, sizes, heights in zip(channels, rms, ratios, strict=True):
            gains = velocity_gains(channel.unit, hz)
            motion = not math.isnan(gains[0])
            # Any other quantity, such as a microphone's, is taken to follow acceleration.
            sizes = sizes * (gains if motion else 1 / HARMONICS)
            keys = [f"{shaft}.{channel.name}.{k:.0f}x" for k in HARMONICS]
            diagnosis.metrics |= dict(zip(keys, sizes.tolist(), strict=True))
            sizes = sizes * (heights >= VISIBLE)
            healthy = np.array([baseline.get(key, 0.0) for key in keys])
            for fault, lines in PATTERNS.items():
                key = f"{fault}:{shaft}"
                reference = SIGNIFICANT * limit if motion else math.inf
                strength = 20 * math.log10(max(math.hypot(*sizes[lines]) / reference, 1))
                diagnosis.strengths[key] = max(strength, diagnosis.strengths.get(key, 0.0))
            total, before = math.hypot(*sizes), math.hypot(*healthy)
            excess = (sizes - healthy).clip(0)
            if before:
                large = not motion or math.hypot(*excess) >= SIGNIFICANT * limit
                large &= total >= GROWN * before
            else:
                large = motion and total >= limit
            if large and heights.max() >= TALL and (named := _read_pattern(excess)):
                words = f"{total:.1f} mm/s on {channel.name}" if motion else f"on {channel.name}"
                words += f", {total / before:.1f} times the baseline" if before else ""
                rank = math.hypot(*excess) / (1 if motion else before)
                patterns.append(_Pattern(named, shaft, channel.name, orders, excess, rank, words))
    _name(patterns, min(stretch.turns for stretch in stretches), diagnosis)


def _lines(machine: Machine, stretch: Tracked, orders: Float64s) -> Float64s:
    """RMS and ratio to the floor of the harmonics, less those that are a mesh line."""
    if stretch.speed_from == "nominal":
        # With no speed found, the only tall lines there can be are the first two.
        rms, ratios = stretch.lines(orders, NOMINAL_TOLERANCE)
        ratios[:, 2:] = 0
    else:
        rms, ratios = stretch.lines(orders, 0.0 if stretch.locked else STEADY_SLACK)
    for pair in machine.gear_pairs:
        mesh = machine.mesh_order(pair)
        meshing = np.abs(orders - mesh * np.rint(orders / mesh).clip(1)) * stretch.turns < 3
        rms[:, meshing] = ratios[:, meshing] = 0
    return np.array([rms, ratios])


def _read_pattern(sizes: Float64s) -> str | None:
    largest = sizes.max()
    if np.count_nonzero(sizes[3:] >= 0.1 * largest) >= 4 and sizes[:2].max() >= 0.5 * largest:
        return "looseness"
    if sizes[0] >= 3 * math.hypot(*sizes[1:]):
        return "unbalance"
    # Twice a two-pole motor's speed is all but twice the mains frequency, which hums alone.
    alone = max(sizes[0], sizes[2]) < 0.15 * sizes[1]
    if sizes[1] >= 0.75 * largest and not alone:
        return "misalignment"
    return None


def _name(patterns: list[_Pattern], turns: float, diagnosis: Diagnosis) -> None:
    """The largest pattern keeps its lines: one shaft's harmonic may be another's speed."""
    taken = np.empty(0)
    if any(finding.fault == "gear_local" for finding in diagnosis.findings):
        # A blow in every turn makes a long series of harmonics too.
        patterns = [pattern for pattern in patterns if pattern.fault != "looseness"]
    for pattern in sorted(patterns, key=lambda pattern: -pattern.total):
        tallest = pattern.orders[pattern.excess.argmax()]
        if (np.abs(taken - tallest) * turns < 3).any():
            continue
        taken = np.r_[taken, pattern.orders[pattern.excess >= 0.05 * pattern.excess.max()]]
        key = f"{pattern.fault}:{pattern.shaft}"
        message = (
            f"{pattern.fault.capitalize()} of shaft {pattern.shaft}: {pattern.words}, "
            f"{SIGNS[pattern.fault]}."
        )
        strength, advice = diagnosis.strengths[key], ADVICE[pattern.fault]
        diagnosis.findings.append(
            Finding(pattern.fault, pattern.shaft, pattern.channel, strength, message, advice, key)
        )
