"""The default judge of telemetry: each channel against the range it kept in training.

Leaving that range for a window of rows is news ("info"). Leaving it by an amount that matters
physically, in the direction that harms, is a warning. Nothing adapts, so no fault is learned.
"""

from statistics import fmean, median

import numpy as np
from msgspec import Struct

from gearwarden.kernels.telemetry import envelope_step, find_ramps, follow_drive, nearest_regime
from gearwarden.models.arrays import Float64s, Int64s, check_array
from gearwarden.models.decision.evidence import Departure
from gearwarden.models.machine.description import Channel
from gearwarden.models.machine.telemetry_settings import MAX_WINDOW
from gearwarden.models.telemetry.channel_range import ChannelRange
from gearwarden.models.telemetry.stops import TRANSITION_WINDOWS, StopRule

NO_EDGE = 1e300
# After one set of warning edges for each regime come these, counted from the end.
ANY_REGIME, LIGHTER_DUTY, IDLE = -3, -2, -1
REGIME_TOLERANCE = 0.05  # a process never returns to quite the same load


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
            raise ValueError("the telemetry ranges are empty, or their window is out of range")
        if not 0 <= (self.ambient or 0) < width:
            raise ValueError("the ambient channel is out of range")
        if any((np.diff(ranges, axis=1) <= 0).any() for ranges in (self.bands, self.tolerated())):
            raise ValueError("a telemetry range is empty")

    @property
    def width(self) -> int:
        return int(self.bands.shape[2])

    def overall(self, channel: int) -> tuple[float, float]:
        """The channel's trained range over all regimes."""
        return float(self.trained[:, 0, channel].min()), float(self.trained[:, 1, channel].max())

    def channel_range(self, channel: int, regime: int | None = None) -> ChannelRange:
        """In one regime, or over all of them."""
        low, high = self.overall(channel) if regime is None else self.trained[regime, :, channel]
        edges = self.edges[ANY_REGIME if regime is None else regime, :, channel].tolist()
        below, above = (edge if abs(edge) < NO_EDGE else None for edge in edges)
        return ChannelRange(float(low), float(high), below, above)

    def tolerated(self) -> Float64s:
        """The values of the regime channels that still count as each regime."""
        margin = REGIME_TOLERANCE * np.abs(self.regime_ranges).max(axis=1) + 1e-9
        return np.asarray(self.regime_ranges + np.stack([-margin, margin], axis=1))


class RangeJudge:
    """After `judge`, `regime` is the nearest trained one, and `inside` whether the row is in it."""

    def __init__(self, ranges: Ranges, channels: list[Channel]) -> None:
        self._ranges = ranges
        self._channels = channels
        self._means = np.zeros((2, ranges.width))
        self.regime = 0
        self.inside = True
        self._warmer = 0.0
        # Apart, so that short runs between stops add up to a full window.
        self._recent = np.zeros((2, 2, ranges.width, ranges.window))
        self._seen = np.zeros((2, ranges.width), np.int64)
        self._tolerated = ranges.tolerated()
        duties = ranges.regime_ranges
        self._any_duty = np.stack([duties[:, 0].min(axis=0), duties[:, 1].max(axis=0)])
        self._history = np.full((max(ranges.window, 2) + 1, ranges.width), np.nan)
        self._ramping = np.zeros(ranges.width, np.int64)
        self._lags = np.ones(ranges.width, bool)  # behind the drive
        self._lags[ranges.regime_channels] = not ranges.driven
        self._duty: int | None = None
        self._transition = 0

    def building_up(self) -> list[int]:
        """The channels whose low value a start or a change of duty explains."""
        if self._duty == IDLE:
            return list(range(self._ranges.width))
        if not (self._transition and self._ramping.any()):
            return []
        # At low speed a motor's current hardly changes, though the pressure shows the ramp.
        return np.flatnonzero((self._ramping > 0) | ~self._lags).tolist()

    def judge(
        self, row: Float64s, idle: bool, duty_known: bool = True
    ) -> tuple[dict[str, float], Departure | None]:
        """An `idle` machine is stopped or starting. An unknown duty gets the widest ranges."""
        ranges = self._ranges
        duty = IDLE if idle else self._locate(row, duty_known)
        farthest, worst = envelope_step(
            self._in_trained_room(row),
            ranges.bands[self.regime],
            self._edges(row, duty),
            self._recent[int(idle)],
            self._seen[int(idle)],
            self._means,
        )
        if idle and worst < 0:
            return {}, None
        departure = abs(float(self._means[0, farthest]))
        if worst < 0 and departure <= 1:
            return {"departure": departure}, None
        return {"departure": departure}, self._departure(farthest, worst, int(idle))

    def _locate(self, row: Float64s, duty_known: bool) -> int:
        """Set the regime, and return which warning edges apply."""
        ranges = self._ranges
        self.regime, self.inside, above = nearest_regime(
            row, ranges.regime_channels, self._tolerated, self.regime
        )
        if self.inside:
            return self.regime if duty_known else ANY_REGIME
        return LIGHTER_DUTY if ranges.driven and not above else ANY_REGIME

    def _edges(self, row: Float64s, duty: int) -> Float64s:
        """The duty's warning edges, less what a changed or changing drive explains."""
        ranges = self._ranges
        if duty != self._duty:
            self._transition = TRANSITION_WINDOWS * ranges.window
        elif self._transition:
            self._transition -= 1
        self._duty = duty
        find_ramps(row, self._history, ranges.least_ramps, self._ramping)
        edges: Float64s = ranges.edges[duty].copy()
        if duty != IDLE:
            usual = ranges.regime_ranges[duty] if duty >= 0 else self._any_duty
            follow_drive(row, ranges.regime_channels, usual, ranges.exponents, edges)
        if self._transition:
            edges[:, (self._ramping > 0) & self._lags] = [[-NO_EDGE], [NO_EDGE]]
        return edges

    def _in_trained_room(self, row: Float64s) -> Float64s:
        ranges = self._ranges
        if ranges.ambient is None:
            return row
        warmer = row.item(ranges.ambient) - ranges.trained.item(0, 1, ranges.ambient)
        if np.isfinite(warmer):
            self._warmer = max(warmer, 0.0)
        return row - self._warmer * ranges.ambient_gains

    def _departure(self, farthest: int, worst: int, idle: int) -> Departure:
        j = farthest if worst < 0 else worst
        channel, ranges = self._channels[j], self._ranges
        # Most of the window is out for a warning, so its median is a reading that is out too.
        positions = sorted(self._recent[idle, 0, j, : self._seen[idle, j]].tolist())
        position = fmean(positions) if worst < 0 else median(positions)
        rising = (position if worst < 0 else self._means.item(1, j)) > 0
        low, high = ranges.trained[self.regime, :, j].tolist()
        bottom, top = ranges.bands[self.regime, :, j].tolist()
        value = (bottom + top + position * (top - bottom)) / 2
        value += self._warmer * ranges.ambient_gains.item(j)
        unit = f" {channel.unit}".rstrip()
        message = (
            f"{channel.name} is {'above' if rising else 'below'} its trained range: "
            f"{value:.4g}{unit} against {low:.4g} to {high:.4g}{unit}."
        )
        outside = np.abs(self._means[0]) > 1
        details = {
            "value": value,
            "trained_low": low,
            "trained_high": high,
            "outside": [one.name for one, out in zip(self._channels, outside, strict=True) if out],
        }
        if worst < 0:
            return Departure(channel.name, False, message, None, details, 0 <= value < low / 2)
        # Naming them makes a second fault news, even while the first keeps the alarm on.
        faults = {
            k: f"{'high' if votes > 0 else 'low'} {self._channels[k].name}"
            for k, votes in enumerate(self._means[1].tolist())
            if abs(votes) > 0.5
        }
        if others := [words for k, words in faults.items() if k != worst]:
            message += f" Also: {', '.join(others)}."
        return Departure(channel.name, True, message, ", ".join(faults.values()), details)
