"""Whether a machine with slow channels is stopped, starting or running."""

import math
from collections import deque
from statistics import median

import numpy as np
from msgspec import Struct

from gearwarden.kernels.telemetry import find_ramps
from gearwarden.models.arrays import Float64s, Int64s, check_array
from gearwarden.models.machine.description import Channel
from gearwarden.models.machine.telemetry_settings import MAX_WINDOW
from gearwarden.models.state.operation import Operation
from gearwarden.models.telemetry.quantities import Quantity, mm_per_second

STOPPED_SHARE = 0.1  # of the running level
LOUDEST_REST = 1.0  # mm/s; a machine that shakes more is not taken to be standing still
STILLEST_RUNNING = 0.15  # mm/s; no running machine is smoother
STILL_MM_S = 0.5  # few are, and none that has just shaken past a limit
ROUGH_MM_S = 2.8  # the lowest start of zone C
ROUGHNESS_REMEMBERED = 5000  # rows
LEAST_RAMP = 0.005  # of its level, in half a window: a channel that moves so is on its way
# For this many windows after the duty changes, a value that is still on its way is not judged.
TRANSITION_WINDOWS = 12
STALE_INTERVALS = 5  # a value stands for this many of its channel's usual intervals

RUNNING, SETTLING, STOPPED = Operation("running"), Operation("settling"), Operation("stopped")
SIGNALLED_STOP = Operation("stopped", signalled=True)


class StopRule(Struct, frozen=True, kw_only=True):
    """The machine is stopped while `needed` of these channels are nearer zero than `below`."""

    channels: Int64s
    below: Float64s
    needed: int
    settling_rows: int  # after a start: inrush current, pressure building up
    # What the stops in training showed of each channel. Pressure in a shared header stays up.
    seen_to_fall: tuple[int, ...] = ()
    seen_to_stay: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        check_array("stop channels", self.channels, np.int64, (None,))
        check_array("stop levels", self.below, np.float64, self.channels.shape)
        if self.needed < 1 or not 0 <= self.settling_rows <= 2 * MAX_WINDOW:
            raise ValueError("the stop rule is out of range")


class LatestValues:
    """Each channel's last value, which becomes NaN once it is stale."""

    def __init__(self, intervals: list[float]) -> None:
        self._lifetimes = [STALE_INTERVALS * interval for interval in intervals]
        self._ages = [0] * len(intervals)
        self.values = [math.nan] * len(intervals)

    def add(self, row: list[float]) -> None:
        for j, value in enumerate(row):
            if math.isfinite(value):
                self.values[j], self._ages[j] = value, 0
            else:
                self._ages[j] += 1
                if self._ages[j] > self._lifetimes[j]:
                    self.values[j] = math.nan


class StopVote:
    """The stop rule, applied to the latest values."""

    def __init__(self, rule: StopRule) -> None:
        self._levels = list(zip(rule.channels.tolist(), rule.below.tolist(), strict=True))
        self._needed = rule.needed

    def stopped(self, values: list[float]) -> bool | None:
        """None where no channel of the rule has a value. Those that have one decide alone."""
        quiet = [abs(values[j]) < below for j, below in self._levels if not math.isnan(values[j])]
        if not quiet:
            return None
        return sum(quiet) * len(self._levels) >= self._needed * len(quiet)


def run_signal(values: list[float], signals: list[int]) -> bool | None:
    """Whether a run signal is on; None where there is none, or only a stale one."""
    fresh = [values[j] != 0 for j in signals if not math.isnan(values[j])]
    return any(fresh) if fresh else None


def cannot_tell(channels: list[Channel]) -> Operation:
    names = " or ".join(channel.name for channel in channels)
    return Operation("unknown", reason=f"With no value from {names}, it may be running or stopped.")


class Settling:
    """Holds the state at "settling" for some rows after each stop."""

    def __init__(self, rows: int) -> None:
        self.rows, self._left = rows, 0

    def follow(self, operation: Operation) -> Operation:
        if operation.state == "stopped":
            self._left = self.rows
        elif self._left and operation.judged:
            self._left -= 1
            return SETTLING
        return operation


class UntrainedStops:
    """With no trained rule, a stop shows in a run signal or in a drive far under its level.

    That level is the drive's own limit, or else what it drew while every `low` was met. With
    no drive, it shows in a velocity that is too small for running.
    """

    def __init__(self, channels: list[Channel], kinds: list[Quantity], window: int) -> None:
        self._channels = channels
        self._signals = [j for j, kind in enumerate(kinds) if kind == "run"]
        self._drives: dict[int, deque[float]] = {
            j: deque(maxlen=10 * window) for j, kind in enumerate(kinds) if kind == "drive"
        }
        self._velocities = {
            j: scale
            for j, channel in enumerate(channels)
            if kinds[j] == "vibration" and (scale := mm_per_second(channel))
        }
        self._lows = {j: one.low for j, one in enumerate(channels) if one.low is not None}
        self._latest = LatestValues([1.0] * len(channels))
        self._window = window
        self._settling = Settling(2 * window)
        self._run_rows = self._rough_rows = 0
        self._history = np.full((max(window, 2) + 1, len(channels)), np.nan)
        self._least_ramps = LEAST_RAMP * np.abs([one.low or 0.0 for one in channels])
        self._ramping = np.zeros(len(channels), np.int64)
        self._transition_rows = TRANSITION_WINDOWS * window
        self._transition = 0

    def update(self, row: Float64s, given: Operation | None) -> Operation:
        """`given` is what the machine's waveforms show, and is believed."""
        self._latest.add(row.tolist())
        values = self._latest.values
        if self._lows and all(values[j] >= low for j, low in self._lows.items()):
            for j, recent in self._drives.items():
                if not math.isnan(values[j]):
                    recent.append(abs(values[j]))
        operation = given or self._settling.follow(self._decide(values))
        self._transition = self._transition - 1 if operation.running else self._transition_rows
        find_ramps(row, self._history, self._least_ramps, self._ramping)
        return operation

    def building_up(self) -> list[int]:
        if self._transition <= 0 or not self._ramping.any():
            return []
        return [j for j in self._lows if self._ramping[j] or j in self._drives]

    def _decide(self, values: list[float]) -> Operation:
        on = run_signal(values, self._signals)
        if on is not None:
            return RUNNING if on else SIGNALLED_STOP
        quiet = [j for j in self._drives if abs(values[j]) <= STOPPED_SHARE * self._level(j)]
        if quiet:
            for j, scale in self._velocities.items():
                if values[j] * scale > LOUDEST_REST:
                    drive, shaking = self._channels[quiet[0]].name, self._channels[j].name
                    reason = f"{drive} reads as at a stop, but {shaking} as if it were running."
                    return Operation("unknown", reason=reason)
            return STOPPED
        if self._velocities and not self._drives and self._is_still(values):
            return STOPPED
        telling = [*self._signals, *self._drives] or range(len(values))
        if all(math.isnan(values[j]) for j in telling):
            return cannot_tell([self._channels[j] for j in telling])
        return RUNNING

    def _is_still(self, values: list[float]) -> bool:
        """Without this, the stops between short, rough runs would count against an alarm."""
        self._rough_rows = max(self._rough_rows - 1, 0)
        for j, scale in self._velocities.items():
            if values[j] > min(ROUGH_MM_S / scale, self._channels[j].high or math.inf):
                self._rough_rows = ROUGHNESS_REMEMBERED
        limit = STILL_MM_S if self._rough_rows else STILLEST_RUNNING
        still = all(0 <= values[j] * scale < limit for j, scale in self._velocities.items())
        if still and self._run_rows:
            self._settling.rows = min(2 * self._window, self._run_rows // 4)
        self._run_rows = 0 if still else self._run_rows + 1
        return still

    def _level(self, drive: int) -> float:
        channel, recent = self._channels[drive], self._drives[drive]
        return abs(channel.low or channel.high or (median(recent) if recent else 0.0))
