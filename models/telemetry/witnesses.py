"""A sensor that reads as at a stop is believed only while the others do not show running.

So a dead current sensor is no stop, and an accelerometer that fell off is no smooth machine.
"""

import math

from gearwarden.models.decision.evidence import SensorFault
from gearwarden.models.machine.description import Channel
from gearwarden.models.telemetry.quantities import Quantity, is_load, is_power
from gearwarden.models.telemetry.ranges import Ranges
from gearwarden.models.telemetry.stops import STOPPED_SHARE

# Shares of the lowest value that a channel kept while running.
FAINT = 0.2  # a change from m/s² to g leaves 0.1
FAINT_POWER = 0.02  # an unloaded motor draws a twentieth or so
LIVELY = 0.8  # a machine that coasts to rest soon falls under this
STILL_LIVELY = 0.5  # once a sensor is known to be lost, the others need show less
PATIENCE_WINDOWS = 2


class Witnesses:
    """`lost` holds the channels that have read as at a stop for long while the machine ran."""

    def __init__(self, ranges: Ranges, channels: list[Channel], kinds: list[Quantity]) -> None:
        self._channels, self._kinds = channels, kinds
        self._patience = PATIENCE_WINDOWS * max(ranges.window, 10)
        least, greatest = ranges.trained[:, 0].min(axis=0), ranges.trained[:, 1].max(axis=0)
        self._lows: list[list[float]] = ranges.trained[:, 0].tolist()
        self._least: list[float] = least.tolist()
        # A channel that came near zero while running tells nothing by being there.
        telling = [j for j in range(len(kinds)) if least[j] > STOPPED_SHARE * greatest[j] > 0]
        self._faint_under = {
            j: self._least[j] * (FAINT_POWER if is_power(channels[j]) else FAINT)
            for j in telling
            if kinds[j] in ("drive", "vibration")
        } | {j: math.ulp(0) for j, kind in enumerate(kinds) if kind == "run"}
        self._witnesses = [
            j
            for j in telling
            if kinds[j] in ("drive", "vibration", "flow", "pressure", "voltage", "run")
            and j not in ranges.stop.seen_to_stay
        ]
        self._seen_to_fall = ranges.stop.seen_to_fall
        self._cold_under = {
            j: float(ranges.bands[:, 0, j].min())
            for j, kind in enumerate(kinds)
            if kind == "temperature"
        }
        self._counts = dict.fromkeys(self._faint_under, 0)
        self.faint: list[int] = []
        self.lost: set[int] = set()

    def update(self, values: list[float], regime: int, waveforms_run: bool) -> bool:
        """Take the latest values; True if the machine runs although a lost sensor denies it."""
        self.faint = [j for j, level in self._faint_under.items() if abs(values[j]) < level]
        runs = False
        for j, count in self._counts.items():
            if j in self.faint and j in self.lost:
                runs |= self._show_running(j, values, self._least, STILL_LIVELY, waveforms_run)
            elif j in self.faint and self._show_running(
                j, values, self._lows[regime], LIVELY, waveforms_run
            ):
                self._counts[j] += 1
                if self._counts[j] >= self._patience:
                    self.lost.add(j)
                    runs = True
            elif count and not math.isnan(values[j]):
                self._counts[j] -= 1
                if count == 1:
                    self.lost.discard(j)
        return runs

    def faults(self, values: list[float]) -> dict[int, SensorFault]:
        """A torque or a load may truly be nil on a turning machine, so it is never blamed."""
        return {
            j: self._fault(j, values[j])
            for j in self.lost
            if j in self.faint and not is_load(self._channels[j])
        }

    def _show_running(
        self, suspect: int, values: list[float], lows: list[float], share: float, proven: bool
    ) -> bool:
        """Whether some other channel proves that the machine runs, and none denies it."""
        shakes = False
        for j in self._witnesses:
            kind, size = self._kinds[j], abs(values[j])
            if math.isnan(size) or (j in self.faint and kind == self._kinds[suspect]):
                continue
            if size < share * lows[j]:
                # A failing pump delivers less, so only next to nothing denies that it runs.
                if kind in ("drive", "vibration", "run") or size < FAINT * lows[j]:
                    return False
            elif kind == "vibration":
                shakes = True
            elif kind in ("drive", "flow", "run") or (
                kind == "pressure" and j in self._seen_to_fall
            ):
                proven = True
        if proven:
            return True
        # A neighbour can shake a machine on standby, but it cannot keep it warm.
        cold = any(values[j] < level for j, level in self._cold_under.items())
        return shakes and not cold and self._kinds[suspect] != "run"

    def _fault(self, j: int, value: float) -> SensorFault:
        channel = self._channels[j]
        if self._kinds[j] == "run":
            reads, check = "says that the machine is stopped", "its wiring"
        else:
            unit = f" {channel.unit}".rstrip()
            reads = f"reads {value:.3g}{unit} in place of {self._least[j]:.3g}{unit} or more"
            check = "its mounting, its cable and its scale"
        message = (
            f"Sensor {channel.name} {reads}, while other channels show the machine running. "
            f"Check {check}."
        )
        return SensorFault("faint", message, at_once=True, details={"value": value})
