"""Learn how a machine's stops show in its slow channels."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, binary_propagation

from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.machine.description import Channel
from gearwarden.models.telemetry.quantities import Quantity, mm_per_second
from gearwarden.models.telemetry.stops import (
    LEAST_RAMP,
    LOUDEST_REST,
    STILL_MM_S,
    STOPPED_SHARE,
    StopRule,
)
from gearwarden.tools.training.telemetry.tables import MIN_ROWS, PROCESS, Mask, hold_last

# A vibration sensor at rest reads its own noise and the neighbours, often over a tenth of the
# running level. Rest is then a group of rows that lies this far under the others,
REST_GAP = 4.0
# or this far, if it is also too smooth for most running machines.
STILL_GAP = 2.0
LEAST_RUNNING_ROWS = 6
LEAST_RESTING_ROWS = 10


@dataclass(frozen=True)
class Duty:
    rule: StopRule
    stopped: Mask
    steady: Mask  # clear of any stop, run-down and start


def find_stops(
    rows: Float64s,
    channels: list[Channel],
    kinds: list[Quantity],
    window: int,
    all_running: bool = False,
) -> Duty:
    """`all_running` says that waveforms have shown the machine to run in every row."""
    sizes = hold_last(np.abs(rows))
    levels = np.array([_running_level(column) for column in np.abs(rows).T])
    told = all_running or "run" in kinds
    voters, below, needed = _voters(rows, channels, kinds, levels)
    if "drive" not in kinds and not all_running:
        voters, below, needed = _resting_vibration(sizes, channels, kinds) or (
            voters,
            below,
            needed,
        )
    if told and "drive" not in kinds and not _runs_above(sizes, kinds, voters, below):
        voters, below = voters[:0], below[:0]
    stopped = _stopped(sizes, kinds, voters, below, needed)

    runs = np.diff(np.flatnonzero(stopped), prepend=-1, append=len(rows)) - 1
    # A machine that only runs in short bursts must still be judged for most of each.
    settling = min(2 * window, int(np.median(runs[runs > 0]) // 4)) if runs.any() else 0
    steady = _steady(sizes, kinds, stopped, settling, window)
    steady &= ~_part_running(sizes[:, voters], stopped)
    falls, stays = _at_rest(sizes, stopped, steady)
    rule = StopRule(
        channels=voters,
        below=below,
        needed=needed,
        settling_rows=settling,
        seen_to_fall=falls,
        seen_to_stay=stays,
    )
    return Duty(rule, stopped, steady)


def apply_rule(rule: StopRule, rows: Float64s, kinds: list[Quantity], window: int) -> Duty:
    sizes = hold_last(np.abs(rows))
    stopped = _stopped(sizes, kinds, rule.channels, rule.below, rule.needed)
    steady = _steady(sizes, kinds, stopped, rule.settling_rows, window)
    return Duty(rule, stopped, steady & ~_part_running(sizes[:, rule.channels], stopped))


def longest_stop(stopped: Mask, times: Float64s | None) -> float | None:
    """In seconds; None if the rows have no times, or no stop."""
    if times is None or not stopped.any():
        return None
    changes = np.flatnonzero(np.diff(stopped, prepend=False, append=False))
    lengths = times[np.minimum(changes[1::2], len(times) - 1)] - times[changes[::2]]
    return float(lengths.max()) if lengths.max() > 0 else None


def least_ramps(levels: Float64s, kinds: list[Quantity]) -> Float64s:
    return np.where(np.isin(kinds, (*PROCESS, "drive")), LEAST_RAMP * levels, 0)


def _running_level(sizes: Float64s) -> float:
    sizes = sizes[np.isfinite(sizes)]
    level = float(np.quantile(sizes, 0.95))
    # A standby machine runs too seldom for that quantile. Unlike an error code, its load varies,
    # and unlike glitches it keeps to one order of size.
    seldom = sizes[STOPPED_SHARE * sizes > level]
    if len(seldom) < LEAST_RUNNING_ROWS or (level and len(np.unique(seldom)) <= 2):
        return level
    low, middle, high = np.quantile(seldom, (0.25, 0.5, 0.75))
    plenty = len(seldom) >= min(MIN_ROWS, len(sizes) / 100)
    return float(middle) if plenty and high < 3 * low else level


def _voters(
    rows: Float64s, channels: list[Channel], kinds: list[Quantity], levels: Float64s
) -> tuple[Int64s, Float64s, int]:
    """The channels that fall under a tenth at a stop, those tenths, and how many must."""
    sizes, kind, tenths = np.abs(rows), np.array(kinds), STOPPED_SHARE * levels
    for j in np.flatnonzero(kind == "vibration"):
        if scale := mm_per_second(channels[j]):
            tenths[j] = min(tenths[j], LOUDEST_REST / scale)
    low, high = np.nanquantile(rows, (0.05, 0.95), axis=0)
    swings_through_zero = np.minimum(-low, high) > tenths
    usable = ~swings_through_zero & (levels > 0)
    # Unless it is a drive, a channel must keep well off zero and be more than a flag.
    near_zero = (sizes > tenths) & (sizes < 3 * tenths)
    graded = np.array([len(np.unique(column[np.isfinite(column)])) > 2 for column in rows.T])
    telling = usable & graded & (near_zero.mean(axis=0) < 0.05)
    voters = np.flatnonzero(usable & (kind == "drive"))
    needed = max(1, math.ceil(len(voters) / 2))
    if not len(voters):
        voters = np.flatnonzero(telling & (kind == "vibration"))
        needed = len(voters)
    if not len(voters):
        voters, needed = np.flatnonzero(telling & np.isin(kind, PROCESS)), 2
    return voters, tenths[voters], needed


def _resting_vibration(
    sizes: Float64s, channels: list[Channel], kinds: list[Quantity]
) -> tuple[Int64s, Float64s, int] | None:
    """As `_voters`, where the vibration keeps to two levels of which the lower is a standstill."""
    shaking = np.array(
        [
            j
            for j, kind in enumerate(kinds)
            if kind == "vibration" and (mm_per_second(channels[j]) or len(set(sizes[:, j])) > 2)
        ],
        np.int64,
    )
    # The floor keeps a resting sensor's last digit from looking like a range of levels.
    floors = np.sort(sizes[:, shaking], axis=0)[-LEAST_RUNNING_ROWS] / 30
    shaking, floors = shaking[floors > 0], floors[floors > 0]
    if not len(shaking):
        return None
    levels = np.maximum(sizes[:, shaking], floors)
    overall = np.log(levels).mean(axis=1)
    loud = overall > _best_split(overall)
    # A fault does not come and go, so the machine must have come to rest after a run.
    rests = np.sum(overall[loud.argmax() :] <= np.quantile(overall[~loud], 0.75))
    if loud.sum() < LEAST_RUNNING_ROWS or rests < LEAST_RESTING_ROWS:
        return None
    rest, running = np.median(levels[~loud], axis=0), np.median(levels[loud], axis=0)
    scales = np.array([mm_per_second(channels[j]) or math.nan for j in shaking])
    gap = math.exp(np.quantile(overall[loud], 0.25) - np.quantile(overall[~loud], 0.75))
    lasting = np.sum(loud[1:] & loud[:-1]) >= loud.sum() / 3  # knocks come one at a time
    still = (rest * scales < STILL_MM_S).all() and (lasting or loud.mean() >= 0.01)
    far_under = lasting and gap >= REST_GAP and not (rest * scales > LOUDEST_REST).any()
    if not (far_under or (still and gap >= STILL_GAP)):
        return None
    # The axes that rise most from rest tell a run best from a neighbour's.
    rises = running / rest
    voting = rises >= rises.max() / 2
    below = np.maximum(np.sqrt(rest * running), np.minimum(running / 2, REST_GAP * rest))
    return shaking[voting], below[voting], int(voting.sum()) // 2 + 1


def _best_split(values: Float64s) -> float:
    """Otsu's threshold: the one that leaves the most variance between the two groups."""
    ordered = np.sort(values) - values.mean()
    counts = np.arange(1, len(ordered))
    between = np.cumsum(ordered)[:-1] ** 2 / (counts * counts[::-1])
    return float(np.sort(values)[between.argmax()])


def _runs_above(sizes: Float64s, kinds: list[Quantity], voters: Int64s, below: Float64s) -> bool:
    """Whether these channels are over their stop levels in most rows known to be running."""
    signals = np.array(kinds) == "run"
    running = sizes[sizes[:, signals].any(axis=1)] if signals.any() else sizes
    return bool(len(running) and (np.quantile(running[:, voters], 0.25, axis=0) >= below).all())


def _stopped(
    sizes: Float64s, kinds: list[Quantity], voters: Int64s, below: Float64s, needed: int
) -> Mask:
    signals = np.array(kinds) == "run"
    off = signals.any() & ~sizes[:, signals].any(axis=1)
    return np.asarray(off | ((sizes[:, voters] < below).sum(axis=1) >= needed))


def _steady(
    sizes: Float64s, kinds: list[Quantity], stopped: Mask, settling: int, window: int
) -> Mask:
    nearby = np.convolve(stopped, np.ones(settling + settling // 2 + 1))[settling // 2 :]
    idle = nearby[: len(sizes)] > 0
    levels = np.array([_running_level(column) for column in sizes.T])
    ramped = _with_ramps(idle, sizes, least_ramps(levels, kinds), max(1, window // 2))
    # On some machines, such as a compressor that fills a tank, the whole run is a ramp.
    steady, running = int(np.sum(~ramped)), int(np.sum(~idle))
    return ~ramped if steady >= max(running / 2, 2 * MIN_ROWS) else ~idle


def _part_running(sizes: Float64s, stopped: Mask) -> Mask:
    """Rows beside a stop that are far under the running level: means over both rest and running."""
    if stopped.all():
        return stopped
    weak = (sizes < np.median(sizes[~stopped], axis=0) / 2).any(axis=1)
    return np.asarray(weak & binary_dilation(stopped))


def _with_ramps(idle: Mask, sizes: Float64s, least: Float64s, half: int) -> Mask:
    """Add the run-ups and run-downs that outlast the idle rows, and would widen the ranges."""
    padded = np.pad(sizes, ((half, half), (0, 0)), "edge")
    changes = np.stack([sizes - padded[: -2 * half], padded[2 * half :] - sizes])
    changes *= least > 0
    rising, falling = (((sign * changes).min(axis=0) > least).any(axis=1) for sign in (1, -1))
    after = binary_propagation(idle, [False, True, True], rising)
    return np.asarray(after | binary_propagation(idle, [True, True, False], falling))


def _at_rest(
    sizes: Float64s, stopped: Mask, steady: Mask
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The channels that stops brought well down, and those that stayed up through many."""
    if stopped.sum() < MIN_ROWS or not steady.any():
        return (), ()
    falls = np.quantile(sizes[stopped], 0.75, axis=0) < np.quantile(sizes[steady], 0.1, axis=0) / 2
    return tuple(np.flatnonzero(falls).tolist()), tuple(np.flatnonzero(~falls).tolist())
