"""What the examiners of a machine's elements share: the signal, the baseline and one yardstick.

Every machine makes its elements' lines, so a line is a fault only where it is large. That is
judged by the B/C limit of ISO 20816-3: a line must be past a share of it, or have grown since the
baseline by the quarter of it that the standard calls significant.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.results import BearingPart, Diagnosis, Fault, Finding, strength_key
from gearwarden.models.diagnosis.tracked import Tracked, median
from gearwarden.models.machine.channel import MOTIONS
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.speed import TALL, VISIBLE
from gearwarden.models.measure.velocity import ZONE_LIMITS, velocity_gains, zone_limits

SIGNIFICANT = 0.25
GROWN = 2.0  # times the baseline
ONE_LINE = 2 / 3  # of the limit, which is meant for all the lines together
STEADY_SLACK = 0.003
BEARING_FAULTS = (*get_args(BearingPart), "bearing")
APART_BINS = 4  # nearer than this, a line is measured together with its neighbour


class Sizes(NamedTuple):
    """Some lines on one channel, in mm/s RMS if its unit is one of motion."""

    row: int
    now: Float64s
    healthy: Float64s  # zero with no baseline

    @property
    def excess(self) -> Float64s:
        return (self.now - self.healthy).clip(0)

    def only(self, kept: Float64s) -> "Sizes":
        return Sizes(self.row, self.now * kept, self.healthy * kept)


def vibration_rows(machine: Machine) -> list[int]:
    """Of a stretch. A motor's current holds the same lines for other reasons."""
    channels = [machine.channels[i] for i in machine.indices("waveform")]
    return [row for row, channel in enumerate(channels) if channel.quantity != "current"]


class Examination:
    def __init__(
        self,
        machine: Machine,
        stretches: list[Tracked],
        slips: list[dict[str, float]],
        baseline: Mapping[str, float],
        diagnosis: Diagnosis,
    ) -> None:
        """`slips` holds the belts' slips that were found in each stretch."""
        self.machine, self.baseline, self.diagnosis = machine, baseline, diagnosis
        self.slips = typical_slips(slips)
        self.stretches = stretches
        # For each stretch, every shaft's order in it.
        self.orders = [machine.shaft_orders(self.slips | own) for own in slips]
        self.shafts, self.lines = machine.shafts(self.slips), machine.lines(self.slips)
        self.channels = [machine.channels[i] for i in machine.indices("waveform")]
        self.rows = vibration_rows(machine)
        self.rpm = float(median([stretch.rpm for stretch in stretches]))
        self.turns = min(stretch.turns for stretch in stretches)
        self.speed_known = stretches[0].speed_from != "nominal"
        self.limit = (zone_limits(machine) or ZONE_LIMITS[2, "rigid"])[1]
        self._explained: list[tuple[float, Float64s | float]] = []

    def follows(self, shaft: str) -> bool:
        """Whether the shaft's speed was measured, so that its lines stand at known orders."""
        return not self.shafts[shaft].below and (self.speed_known or self._behind_belt(shaft))

    def _behind_belt(self, shaft: str) -> bool:
        driver = self.shafts[shaft].driver
        return shaft in self.slips or bool(driver and self._behind_belt(driver.name))

    def measure(self, shaft: str, multiples: Float64s) -> tuple[Float64s, Float64s]:
        """The RMS and the height of multiples of a shaft's speed, as (channels, multiples)."""
        steady = self._behind_belt(shaft)
        each = [
            stretch.lines(orders[shaft] * multiples, STEADY_SLACK * (steady or not stretch.locked))
            for stretch, orders in zip(self.stretches, self.orders, strict=True)
        ]
        rms, heights = median(each)
        return rms, heights

    def sizes(
        self,
        part: str,
        labels: Sequence[str],
        orders: Float64s,
        rms: Float64s,
        heights: Float64s | None = None,
    ) -> list[Sizes]:
        """Lines as velocities beside the baseline's. They are also noted as metrics."""
        found = []
        for row in self.rows:
            channel = self.channels[row]
            gains = velocity_gains(channel.unit, orders * self.rpm / 60)
            # Any other quantity, such as a microphone's, is taken to follow acceleration.
            now = rms[row] * (gains if self.is_motion(row) else orders[0] / orders)
            keys = [f"{part}.{channel.name}.{label}" for label in labels]
            self.diagnosis.metrics |= dict(zip(keys, now.tolist(), strict=True))
            healthy = np.array([self.baseline.get(key, 0.0) for key in keys])
            seen = 1 if heights is None else heights[row] >= VISIBLE
            found.append(Sizes(row, now * seen, healthy))
        return found

    def is_motion(self, row: int) -> bool:
        return self.channels[row].quantity in MOTIONS

    def is_large(self, sizes: Sizes, share: float = ONE_LINE) -> bool:
        """`share` is that of the limit which counts as large where there is no baseline."""
        total, before = math.hypot(*sizes.now), math.hypot(*sizes.healthy)
        motion = self.is_motion(sizes.row)
        if not before:
            return motion and total >= share * self.limit
        significant = math.hypot(*sizes.excess) >= SIGNIFICANT * self.limit
        return total >= GROWN * before and (significant or not motion)

    def rank(self, sizes: Sizes) -> float:
        """Orders the channels by how plainly they show a fault."""
        scale = 1 if self.is_motion(sizes.row) else math.hypot(*sizes.healthy)
        return float(sizes.excess.max() / scale) if scale else 0.0

    def in_words(self, sizes: Sizes) -> str:
        total, before = math.hypot(*sizes.now), math.hypot(*sizes.healthy)
        where = f"on {self.channels[sizes.row].label}"
        words = f"{total:.1f} mm/s {where}" if self.is_motion(sizes.row) else f"Seen {where}"
        return words + (f", {total / before:.1f} times the baseline" if before else "")

    def note_strength(self, fault: Fault, part: str, ratio: float) -> None:
        """Keep the highest, in dB, whether or not the fault is named."""
        strengths, key = self.diagnosis.strengths, strength_key(fault, part)
        strengths[key] = max(20 * math.log10(max(ratio, 1)), strengths.get(key, 0.0))

    def note_sizes(self, fault: Fault, part: str, sizes: Sizes) -> None:
        scale = SIGNIFICANT * self.limit
        if not self.is_motion(sizes.row):
            scale = math.hypot(*sizes.healthy) or math.inf
        self.note_strength(fault, part, math.hypot(*sizes.now) / scale)

    def name(
        self, fault: Fault, part: str, row: int, message: str, advice: str, evidence: str
    ) -> None:
        key, channel = strength_key(fault, part), self.channels[row].name
        strength = self.diagnosis.strengths[key]
        self.diagnosis.findings.append(
            Finding(fault, part, channel, strength, message, advice, key, evidence)
        )

    def doubt_bearings(self, cause: str) -> None:
        """Blows from another part fill the envelope with lines, and some fit any bearing."""
        diagnosis = self.diagnosis
        doubted = [one for one in diagnosis.findings if one.fault in BEARING_FAULTS]
        diagnosis.findings = [one for one in diagnosis.findings if one not in doubted]
        if doubted:
            diagnosis.unclear.append(
                f"Some lines also fit a damaged bearing, but {cause} would make them too. Look at "
                "the bearings during the repair."
            )

    def explain(self, order: float, rms: Float64s | float = math.inf) -> None:
        """An element makes this line, with this RMS on each channel, so no shaft is to blame."""
        self._explained.append((order, rms))

    def unexplained(self, orders: Float64s, rms: Float64s, slack: float) -> Float64s:
        """1 for each line, as (channels, orders), unless an element's line makes most of it."""
        kept = np.ones(rms.shape)
        for order, size in self._explained:
            near = np.abs(orders - order) < APART_BINS / self.turns + (STEADY_SLACK + slack) * order
            kept[near & (np.reshape(size, (-1, 1)) >= 0.5 * rms)] = 0
        return kept

    def is_in_series(self, order: float, row: int, rms: float) -> bool:
        """Whether a line is only one of a shaft's many harmonics, as a loose shaft makes them."""
        for name, shaft in self.shafts.items():
            number = round(order / shaft.order)
            near = (
                abs(number * shaft.order - order) < APART_BINS / self.turns + STEADY_SLACK * order
            )
            if near and number > 2 and self.follows(name):
                beside, heights = self.measure(name, number + np.array([-2.0, -1, 1]))
                if np.count_nonzero((beside[row] >= rms / 2) & (heights[row] >= TALL)) > 1:
                    return True
        return False


def typical_slips(slips: list[dict[str, float]]) -> dict[str, float]:
    """Of the belts whose slip most of the stretches show."""
    belts = dict.fromkeys(belt for own in slips for belt in own)
    found = {belt: [own[belt] for own in slips if belt in own] for belt in belts}
    return {belt: float(median(each)) for belt, each in found.items() if 2 * len(each) > len(slips)}
