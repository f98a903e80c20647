"""The operating state of a machine with trained slow channels, from all that shows it."""

from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.evidence import SensorFault
from gearwarden.models.machine.description import Channel
from gearwarden.models.state.operation import Operation
from gearwarden.models.telemetry.quantities import Quantity
from gearwarden.models.telemetry.ranges import Ranges
from gearwarden.models.telemetry.stops import (
    RUNNING,
    SIGNALLED_STOP,
    STOPPED,
    LatestValues,
    Settling,
    StopVote,
    cannot_tell,
    run_signal,
)
from gearwarden.models.telemetry.witnesses import Witnesses


class OperationTracker:
    """Waveforms are believed first, then a run signal, then the trained stop rule."""

    def __init__(
        self, ranges: Ranges, channels: list[Channel], kinds: list[Quantity], intervals: Float64s
    ) -> None:
        self._latest = LatestValues(intervals.tolist())
        self._vote = StopVote(ranges.stop)
        self._witnesses = Witnesses(ranges, channels, kinds)
        self._settling = Settling(ranges.stop.settling_rows)
        self._signals = [j for j, kind in enumerate(kinds) if kind == "run"]
        voters = ranges.stop.channels.tolist()
        self._telling = [channels[j] for j in (*self._signals, *voters)]
        names = ", ".join(channels[j].name for j in voters)
        reason = f"Only {names} can show this stop, and a lost sensor would read the same."
        self._stop = STOPPED if ranges.driven else Operation("stopped", reason=reason)
        self._disputed = Operation(
            "unseen", reason=f"The run signal is on, but {names} reads as at a stop."
        )
        self.signalled_stop = False
        self.faults: dict[int, SensorFault] = {}

    def update(self, row: list[float], regime: int, given: Operation | None) -> Operation:
        """`given` is what the machine's waveforms show, and `regime` its last one."""
        self._latest.add(row)
        values = self._latest.values
        waveforms_run = given is not None and given.state == "running"
        overruled = self._witnesses.update(values, regime, waveforms_run)
        self.faults = self._witnesses.faults(values)
        on = run_signal(values, self._signals)
        self.signalled_stop = on is False and not overruled
        if given and given.state != "unknown":
            return self._settling.follow(given)
        return self._settling.follow(RUNNING if overruled else self._decide(values, on))

    def unproven(self) -> list[int]:
        """The channels that now read what a lost sensor would, so that none is seen to be sound."""
        return self._witnesses.faint

    def _decide(self, values: list[float], on: bool | None) -> Operation:
        if on is False:
            return SIGNALLED_STOP
        quiet = self._vote.stopped(values)
        if on:
            return self._disputed if quiet else RUNNING
        if quiet is None and self._telling:
            return cannot_tell(self._telling)
        return self._stop if quiet else RUNNING
