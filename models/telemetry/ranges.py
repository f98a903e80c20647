"""The default judge of telemetry: each channel against the range it kept in training.

Leaving that range for a window of rows is news ("info"). Leaving it by an amount that matters
physically, in the direction that harms, is a warning. Nothing adapts, so no fault is learned.
"""

import numpy as np
from msgspec import Struct

from gearwarden.kernels.telemetry import envelope_step, find_ramps, follow_drive, nearest_regime
from gearwarden.models.arrays import Float64s, Int64s, check_array
from gearwarden.models.events import Condition, OperatingState
from gearwarden.models.machine.description import Channel
from gearwarden.models.machine.telemetry_settings import MAX_WINDOW

NO_EDGE = 1e300
# After one set of warning edges for each regime come these, counted from the end.
ANY_REGIME, LIGHTER_DUTY, IDLE = -3, -2, -1
STOPPED_SHARE = 0.1  # of the running level
REGIME_TOLERANCE = 0.05  # a process never returns to quite the same load
# For this many windows after the duty changes, a value that is still on its way is not judged.
TRANSITION_WINDOWS = 12


class StopRule(Struct, frozen=True, kw_only=True):
    """The machine is stopped while `needed` of these channels are nearer zero than `below`."""

    channels: Int64s
    below: Float64s
    needed: int
    settling_rows: int  # after a start: inrush current, pressure building up

    def __post_init__(self) -> None:
        check_array("stop channels", self.channels, np.int64, (None,))
        check_array("stop levels", self.below, np.float64, self.channels.shape)
        if self.needed < 1 or not 0 <= self.settling_rows <= 2 * MAX_WINDOW:
            raise ValueError("the stop rule is out of range")


class Ranges(Struct, frozen=True, kw_only=True):
    window: int
    stop: StopRule
    regime_channels: Int64s
    driven: bool  # the regime channels are speed, current or the like
    regime_ranges: Float64s  # (regimes, 2, regime channels), before the tolerance
    exponents: Float64s  # each channel goes with the drive to this power
    least_ramps: Float64s  # change in half a window that shows a channel to be on its way
    trained: Float64s  # (regimes, 2, channels): the range of the window's mean
    bands: Float64s  # the same with a margin; outside is "info"
    edges: Float64s  # (regimes + 3, 2, channels); outside is "warning"
    # A warmer room than any in training excuses each temperature by this much per unit.
    ambient: int | None
    ambient_gains: Float64s

    def __post_init__(self) -> None:
        check_array("bands", self.bands, np.float64, (None, 2, None))
        regimes, _, width = self.bands.shape
        indices = (0, width - 1)
        check_array("trained ranges", self.trained, np.float64, self.bands.shape)
        check_array("edges", self.edges, np.float64, (regimes + 3, 2, width))
        check_array("regime channels", self.regime_channels, np.int64, (None,), indices)
        check_array("stop channels", self.stop.channels, np.int64, (None,), indices)
        shape = (regimes, 2, len(self.regime_channels))
        check_array("regime ranges", self.regime_ranges, np.float64, shape)
        check_array("exponents", self.exponents, np.float64, (width,), (0, 2))
        check_array("least ramps", self.least_ramps, np.float64, (width,))
        check_array("ambient gains", self.ambient_gains, np.float64, (width,))
        if not (regimes and width and 1 <= self.window <= MAX_WINDOW):
            raise ValueError("the envelope is empty, or its window is out of range")
        if not 0 <= (self.ambient or 0) < width:
            raise ValueError("the ambient channel is out of range")
        if any((np.diff(ranges, axis=1) <= 0).any() for ranges in (self.bands, self.tolerated())):
            raise ValueError("a telemetry range is empty")

    @property
    def width(self) -> int:
        return int(self.bands.shape[2])

    def tolerated(self) -> Float64s:
        """The values of the regime channels that still count as each regime."""
        margin = REGIME_TOLERANCE * np.abs(self.regime_ranges).max(axis=1) + 1e-9
        return np.asarray(self.regime_ranges + np.stack([-margin, margin], axis=1))


class RangeJudge:
    def __init__(self, envelope: Ranges, channels: list[Channel]) -> None:
        self._envelope = envelope
        self._channels = channels
        stop = envelope.stop
        self._stop_levels = list(zip(stop.channels.tolist(), stop.below.tolist(), strict=True))
        self._means = np.zeros((2, envelope.width))
        self.state: OperatingState = "running"
        self.regime = 0
        self._stopped = False
        self._settling = 0
        self._warmer = 0.0
        # Apart, so that short runs between stops add up to a full window.
        self._recent = np.zeros((2, 2, envelope.width, envelope.window))
        self._seen = np.zeros((2, envelope.width), np.int64)
        self._tolerated = envelope.tolerated()
        ranges = envelope.regime_ranges
        self._any_duty = np.stack([ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)])
        self._history = np.full((max(envelope.window, 2) + 1, envelope.width), np.nan)
        self._ramping = np.zeros(envelope.width, np.int64)
        self._lags = np.ones(envelope.width, bool)  # behind the drive
        self._lags[envelope.regime_channels] = not envelope.driven
        self._duty: int | None = None
        self._transition = 0

    def excuses(self, channel: int, low: bool) -> bool:
        """Low values are what stops and starts look like, and a start draws an inrush current.

        No other high value is excused: a dead current sensor must not hide a fire.
        """
        drive = not self._lags[channel]
        if not low:
            return drive and self.state == "settling"
        # At low speed a motor's current hardly changes, though the pressure shows the ramp.
        ramping = self._ramping.any() if drive else self._ramping[channel]
        return self._duty == IDLE or bool(self._transition and ramping)

    def judge(self, row: Float64s) -> tuple[dict[str, float], Condition | None]:
        envelope = self._envelope
        duty = self._locate(row)
        idle = int(duty == IDLE)
        farthest, worst = envelope_step(
            self._in_trained_room(row),
            envelope.bands[self.regime],
            self._edges(row, duty),
            self._recent[idle],
            self._seen[idle],
            self._means,
        )
        if idle and worst < 0:
            return {}, None
        departure = abs(float(self._means[0, farthest]))
        if worst < 0 and departure <= 1:
            return {"departure": departure}, None
        return {"departure": departure}, self._condition(farthest, worst)

    def _locate(self, row: Float64s) -> int:
        """Set the state and the regime, and return which warning edges apply."""
        envelope, stop = self._envelope, self._envelope.stop
        # A missing value is on neither side, and so leaves the machine as it was.
        quiet = sum(abs(row.item(j)) < level for j, level in self._stop_levels)
        lively = sum(abs(row.item(j)) >= level for j, level in self._stop_levels)
        if quiet >= stop.needed:
            self._stopped, self._settling = True, stop.settling_rows
        elif lively > len(self._stop_levels) - stop.needed:
            self._stopped = False
        if self._stopped:
            self.state = "stopped"
            return IDLE
        if self._settling:
            self._settling -= 1
            self.state = "settling"
            return IDLE
        self.regime, inside, above = nearest_regime(
            row, envelope.regime_channels, self._tolerated, self.regime
        )
        self.state = "running" if inside else "unseen"
        if inside:
            return self.regime
        return LIGHTER_DUTY if envelope.driven and not above else ANY_REGIME

    def _edges(self, row: Float64s, duty: int) -> Float64s:
        """The duty's warning edges, less what a changed or changing drive explains."""
        envelope = self._envelope
        if duty != self._duty:
            self._transition = TRANSITION_WINDOWS * envelope.window
        elif self._transition:
            self._transition -= 1
        self._duty = duty
        find_ramps(row, self._history, envelope.least_ramps, self._ramping)
        edges: Float64s = envelope.edges[duty].copy()
        if duty != IDLE:
            usual = envelope.regime_ranges[duty] if duty >= 0 else self._any_duty
            follow_drive(row, envelope.regime_channels, usual, envelope.exponents, edges)
        if self._transition:
            edges[:, (self._ramping > 0) & self._lags] = [[-NO_EDGE], [NO_EDGE]]
        return edges

    def _in_trained_room(self, row: Float64s) -> Float64s:
        envelope = self._envelope
        if envelope.ambient is None:
            return row
        warmer = row.item(envelope.ambient) - envelope.trained.item(0, 1, envelope.ambient)
        if np.isfinite(warmer):
            self._warmer = max(warmer, 0.0)
        return row - self._warmer * envelope.ambient_gains

    def _condition(self, farthest: int, worst: int) -> Condition:
        j = farthest if worst < 0 else worst
        channel, envelope = self._channels[j], self._envelope
        position = self._means.item(0, j)
        rising = (position if worst < 0 else self._means.item(1, j)) > 0
        low, high = envelope.trained[self.regime, :, j].tolist()
        bottom, top = envelope.bands[self.regime, :, j].tolist()
        value = (bottom + top + position * (top - bottom)) / 2
        value += self._warmer * envelope.ambient_gains.item(j)
        unit = f" {channel.unit}".rstrip()
        message = (
            f"{channel.name} is {'above' if rising else 'below'} its trained range: "
            f"{value:.4g}{unit} against {low:.4g} to {high:.4g}{unit}."
        )
        outside = np.abs(self._means[0]) > 1
        evidence = {
            "channel": channel.name,
            "value": value,
            "trained_low": low,
            "trained_high": high,
            "outside": [one.name for one, out in zip(self._channels, outside, strict=True) if out],
        }
        if worst < 0:
            return Condition("info", message, evidence)
        # Naming them makes a second fault news, even while the first keeps the alarm on.
        faults = {
            k: f"{'high' if votes > 0 else 'low'} {self._channels[k].name}"
            for k, votes in enumerate(self._means[1].tolist())
            if abs(votes) > 0.5
        }
        evidence["fault"] = ", ".join(faults.values())
        if others := [words for k, words in faults.items() if k != worst]:
            message += f" Also: {', '.join(others)}."
        return Condition("warning", message, evidence)
