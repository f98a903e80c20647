"""Training rows that must not be taken for normal running: a fault, a standstill, a dead logger."""

from dataclasses import dataclass

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.telemetry.quantities import (
    Quantity,
    degrees_per_kelvin,
    is_load,
    mm_per_second,
)
from gearwarden.models.telemetry.sensors import FROZEN_READINGS, SensorWatch
from gearwarden.models.telemetry.stops import LOUDEST_REST, STILLEST_RUNNING, STOPPED_SHARE
from gearwarden.tools.training.telemetry.tables import MIN_ROWS, Mask, hold_last
from gearwarden.tools.training.telemetry.warming import MOST_RISE

LEAST_CURRENT = 0.05  # A
BLOCKS, LEAST_BLOCK_ROWS = 40, 5
# A fault is well past what would warn, so that weather and wander stay in the trained range.
FAULTY_VIBRATION = 1.6  # times the highest earlier level
LEAST_VIBRATION_RISE = 0.7  # mm/s
FAULTY_RISES = 2.0  # times `temperature_rise`
SAME_LOAD = 0.1  # of a drive's value


def without_error_codes(
    rows: Float64s, channels: list[Channel], kinds: list[Quantity]
) -> tuple[Float64s, list[str]]:
    """Blank what a thermometer cannot truly have read, however long it lasted."""
    rows, warnings = rows.copy(), []
    for j, channel in enumerate(channels):
        column = rows[:, j]
        if kinds[j] not in ("temperature", "ambient"):
            continue
        wrong = np.isfinite(column) & ~SensorWatch(channel, kinds[j]).are_readings(column)
        if (sound := column[np.isfinite(column) & ~wrong]).size:
            usual = float(np.median(sound))
            sensor = SensorWatch(channel, kinds[j], trained=(usual, usual))
            wrong |= np.isfinite(column) & ~sensor.are_readings(column)
        if wrong.sum() >= MIN_ROWS:
            warnings.append(
                f"Sensor {channel.name} read {column[wrong][0]:.4g}, which cannot be true, in "
                f"{wrong.sum():,} rows. Those values were left out. Check the probe."
            )
        column[wrong] = np.nan
    return rows, warnings


def refuse_idle(rows: Float64s, channels: list[Channel], kinds: list[Quantity]) -> None:
    """Raise InputError if the rows that pass for running show no running machine."""
    advice = "Record while the machine runs, and train again"
    if not np.ptp(hold_last(rows), axis=0).any():
        raise InputError(
            "every channel is constant in the training rows, as if the logger were frozen or the "
            f"machine stopped, so they show nothing of how it runs. {advice}"
        )
    if "run" in kinds:
        return
    columns = [column[np.isfinite(column)] for column in rows.T]
    drives = [j for j, kind in enumerate(kinds) if kind == "drive" and not is_load(channels[j])]
    velocities = {
        j: float(np.quantile(np.abs(columns[j]), 0.9)) * scale
        for j, channel in enumerate(channels)
        if kinds[j] == "vibration" and (scale := mm_per_second(channel))
    }
    loudest = max(velocities.values(), default=None)
    if drives:
        near_zero = all(_near_zero(columns[j], channels[j]) for j in drives)
        idle = near_zero and (loudest or 0) < LOUDEST_REST
    else:
        idle = loudest is not None and loudest < STILLEST_RUNNING
    if idle:
        readings = ", ".join(
            f"{channels[j].name} is about {np.median(columns[j]):.2g} {channels[j].unit}".rstrip()
            for j in drives or velocities
        )
        raise InputError(
            f"the machine seems to be stopped in all of the training rows: {readings}. {advice}. "
            'If it was running, check those channels\' units, or add a channel with role = "run"'
        )


def dead_channels(rows: Float64s, channels: list[Channel], kinds: list[Quantity]) -> list[str]:
    """A warning for each that should have shown the running. Others may rest at a set point."""
    warnings = []
    for channel, kind, column in zip(channels, kinds, rows.T, strict=True):
        values = column[np.isfinite(column)]
        lively = kind in ("temperature", "vibration") or channel.quantity == "current"
        if lively and len(values) >= FROZEN_READINGS and not np.ptp(values):
            warnings.append(
                f"{channel.name} is constant at {values[0]:.4g} in every running row. If that "
                "sensor is stuck or unplugged, mend it and train again."
            )
        elif channel.quantity == "current" and _near_zero(values, channel):
            warnings.append(
                f"{channel.name} is next to nothing in the running rows, so it cannot show a stop "
                "or an overload. Check that sensor, and train again."
            )
    return warnings


def _near_zero(values: Float64s, channel: Channel) -> bool:
    """No farther from zero than its own noise, a meter's offset or a tenth of its limit."""
    noise = np.median(np.abs(np.diff(values))) * 1.05  # of a normal distribution, its deviation
    offset = LEAST_CURRENT if channel.unit.strip() == "A" else 0.0
    limit = STOPPED_SHARE * abs(channel.low or channel.high or 0)
    sizes = np.abs(values)
    return bool(np.median(sizes) <= 2 * noise or np.quantile(sizes, 0.9) <= max(offset, limit))


@dataclass(frozen=True)
class _Blocks:
    """The medians of equal stretches of the running rows."""

    levels: Float64s  # (blocks, channels)
    drives: Float64s  # (blocks, drive channels)

    def load_ratio(self, block: int, earlier: int) -> tuple[Mask, float]:
        """The earlier blocks to hold it against, and how much more load it has than any of them."""
        here, there = self.drives[block], self.drives[:earlier]
        alike = (np.abs(here - there) <= SAME_LOAD * there).all(axis=1)
        if alike.any():
            return alike, 1.0
        ratio = float((here / np.maximum(there.max(axis=0), 1e-30)).max())
        # At a new, lighter load a machine may shake more, as in a resonance: nothing is known.
        return np.full(earlier, ratio > 1), min(ratio, 1e6)


def find_faults(
    rows: Float64s, channels: list[Channel], kinds: list[Quantity], settings: TelemetrySettings
) -> tuple[Mask, list[str]]:
    """The running rows in which vibration or heat rose far, with no more load, and a warning."""
    faulty = np.zeros(len(rows), bool)
    count = min(BLOCKS, len(rows) // LEAST_BLOCK_ROWS)
    stretches = np.array_split(np.arange(len(rows)), count)
    filled = hold_last(rows)
    levels = np.array([np.median(filled[stretch], axis=0) for stretch in stretches])
    blocks = _Blocks(levels, np.abs(levels[:, np.array(kinds) == "drive"]))
    # A fault may begin at any time, so each of these is tried as the end of the healthy rows.
    ends = [
        end for end in (count // 4, count // 2, 3 * count // 4) if stretches[end][0] >= MIN_ROWS
    ]
    findings = []
    for j, channel in enumerate(channels):
        if kinds[j] not in ("vibration", "temperature"):
            continue
        for end in ends:
            if kinds[j] == "vibration":
                excess = _vibration_excess(blocks, j, channel, end)
            else:
                excess = _heat_excess(blocks, j, channels, kinds, end, settings.temperature_rise)
            # With no drive to show the load, a rise that went away again is another duty.
            risen = _risen(excess, lasting="drive" not in kinds or kinds[j] == "temperature")
            if risen.any():
                # The block before may hold the onset.
                risen[:-1] |= risen[1:].copy()
                faulty[np.concatenate([stretches[i] for i in np.flatnonzero(risen)])] = True
                before, after = np.median(levels[:end, j]), levels[risen, j].max()
                findings.append(
                    f"{channel.name} rose from {before:.3g} to {after:.3g} {channel.unit}".rstrip()
                )
                break
    if not findings or np.sum(~faulty) < MIN_ROWS:
        return np.zeros(len(rows), bool), []
    return faulty, [
        f"The training rows seem to hold a fault: {' and '.join(findings)}, and no change of load "
        f"explains it. Those {faulty.sum():,} rows, from {faulty.argmax() / len(rows):.0%} of the "
        "way through, were not learned as normal. Check the machine. If it is sound, teach the "
        "model those rows alone with `train --extend`."
    ]


def _risen(excess: Float64s, lasting: bool) -> Mask:
    """Each unbroken rise that reaches an excess of 1; if `lasting`, only one that ends there."""
    rises = np.cumsum(excess <= 0.25)
    faults = rises[-1:][excess[-1:] >= 1] if lasting else rises[excess >= 1]
    return np.asarray(np.isin(rises, faults) & (excess > 0.25))


def _vibration_excess(blocks: _Blocks, j: int, channel: Channel, end: int) -> Float64s:
    """For each block, its rise over the blocks before `end`, where 1 is a fault."""
    levels, excess = blocks.levels[:, j], np.zeros(len(blocks.levels))
    scale = mm_per_second(channel)
    for block in range(end, len(levels)):
        peers, ratio = blocks.load_ratio(block, end)
        if peers.any() and levels[:end][peers].min() > 0:
            top = levels[:end][peers].max() * ratio**2
            needed = max((FAULTY_VIBRATION - 1) * top, LEAST_VIBRATION_RISE / scale if scale else 0)
            excess[block] = (levels[block] - top) / needed
    return excess


def _heat_excess(
    blocks: _Blocks, j: int, channels: list[Channel], kinds: list[Quantity], end: int, rise: float
) -> Float64s:
    """As for vibration, less what the room, more load or an unfinished warm-up explains."""
    kelvin = blocks.levels[:, j] / degrees_per_kelvin(channels[j])
    if "ambient" in kinds:
        room = kinds.index("ambient")
        kelvin = kelvin - blocks.levels[:, room] / degrees_per_kelvin(channels[room])
    top, half = kelvin[:end].max(), max(end // 2, 1)
    slope = max(top - kelvin[:half].max(), 0) / max(end - half, 1)
    # Heat lags the load, so the heaviest load so far counts. Losses go with its square.
    heaviest = np.maximum.accumulate(np.maximum(blocks.drives, 1e-30), axis=0)
    ratios = (heaviest / heaviest[end - 1]).max(axis=1, initial=1.0)
    explained = slope * (np.arange(len(kelvin)) - end + 1) + MOST_RISE * (1 - ratios**-2.0)
    excess = (kelvin - top - explained) / (FAULTY_RISES * rise)
    excess[:end] = 0
    return np.asarray(excess)
