"""The default judge of telemetry: each channel against the range it kept in training.

Leaving that range for a window of rows is news ("info"). Leaving it by an amount that matters
physically, in the direction that harms, is a warning. Nothing adapts, so no fault is learned.
"""

import numpy as np
from msgspec import Struct

from gearwarden.kernels.telemetry import envelope_step, nearest_regime
from gearwarden.models.arrays import Float64s, Int64s, check_array
from gearwarden.models.events import Condition, OperatingState
from gearwarden.models.machine import Channel
from gearwarden.models.telemetry.settings import MAX_WINDOW

NO_EDGE = 1e300
# After one set of warning edges for each regime come these, counted from the end.
ANY_REGIME, LIGHTER_DUTY, IDLE = -3, -2, -1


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


class Envelope(Struct, frozen=True, kw_only=True):
    window: int
    stop: StopRule
    regime_channels: Int64s
    driven: bool  # the regime channels are speed, current or the like
    regime_ranges: Float64s  # (regimes, 2, regime channels)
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
        check_array("ambient gains", self.ambient_gains, np.float64, (width,))
        if not (regimes and width and 1 <= self.window <= MAX_WINDOW):
            raise ValueError("the envelope is empty, or its window is out of range")
        if not 0 <= (self.ambient or 0) < width:
            raise ValueError("the ambient channel is out of range")
        if any((np.diff(ranges, axis=1) <= 0).any() for ranges in (self.bands, self.regime_ranges)):
            raise ValueError("a telemetry range is empty")

    @property
    def width(self) -> int:
        return int(self.bands.shape[2])


class EnvelopeJudge:
    def __init__(self, envelope: Envelope, channels: list[Channel]) -> None:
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

    def judge(self, row: Float64s) -> tuple[dict[str, float], Condition | None]:
        envelope = self._envelope
        edges = self._locate(row)
        idle = int(edges == IDLE)
        farthest, worst = envelope_step(
            self._in_trained_room(row),
            envelope.bands[self.regime],
            envelope.edges[edges],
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
            row, envelope.regime_channels, envelope.regime_ranges, self.regime
        )
        self.state = "running" if inside else "unseen"
        if inside:
            return self.regime
        return LIGHTER_DUTY if envelope.driven and not above else ANY_REGIME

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
        return Condition("info" if worst < 0 else "warning", message, evidence)
