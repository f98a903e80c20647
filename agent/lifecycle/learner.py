"""Gathers a baseline: snapshots spread over a set time of sound running."""

import math
from collections.abc import Iterable

from gearwarden.agent.delivery.saved_alarms import Alarm
from gearwarden.agent.lifecycle.life import Plan
from gearwarden.agent.lifecycle.snapshots import (
    MOST_SNAPSHOTS,
    Gatherer,
    Snapshots,
    snapshot_bytes,
    snapshot_seconds,
)
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.models.events import Reading
from gearwarden.models.machine.description import Machine

BASELINE_BYTES = 64_000_000
FEWEST_SNAPSHOTS = 30
TELEMETRY_FILES, TELEMETRY_ROWS_IN_A_FILE = 100, 1000


class Learner:
    """For the machine's scoring thread. A restart carries on from the snapshots on disk."""

    def __init__(
        self, machine: Machine, rate: float | None, hours: float, snapshots: Snapshots
    ) -> None:
        self._machine, self._rate, self._snapshots = machine, rate, snapshots
        if rate:
            affordable = int(BASELINE_BYTES / snapshot_bytes(machine, rate))
            count = min(max(affordable, FEWEST_SNAPSHOTS), MOST_SNAPSHOTS)
            self._wanted = min(count, math.ceil(hours * 3600 / snapshot_seconds(machine)))
        else:
            self._wanted = min(TELEMETRY_FILES, math.ceil(hours * 60))
        share = hours * 3600 / self._wanted
        self._gatherer = Gatherer(machine, rate, share, TELEMETRY_ROWS_IN_A_FILE)

    @property
    def complete(self) -> bool:
        return self._snapshots.count >= self._wanted

    @property
    def progress(self) -> float:
        return round(min(1.0, self._snapshots.count / self._wanted), 3)

    def add(self, block: TimedBlock, usable: bool) -> None:
        if not self.complete and (blocks := self._gatherer.add(block, usable)):
            self._snapshots.add(self._machine, self._rate, blocks)


def objections(plan: Plan, alarms: Iterable[Alarm]) -> list[Alarm]:
    """The alarms that say that the machine or a sensor is not one to learn from."""
    return [
        alarm
        for alarm in alarms
        if alarm.spoils_signal
        and not (alarm.is_condition and alarm.event.level <= plan.accepted_level)
    ]


def why_paused(plan: Plan, alarms: Iterable[Alarm], reading: Reading | None) -> str:
    """A sentence on why the present running is not learned; empty if it is."""
    if plan.hold:
        return plan.hold
    for alarm in objections(plan, alarms):
        way_out = ", or accept it as normal" if alarm.is_condition else ""
        return f"The {alarm.name} alarm is on. Mend its cause{way_out}."
    if reading is None:
        return "No samples are arriving."
    if reading.state in ("stopped", "settling"):
        return "The machine is not running steadily."
    if reading.anomalous and not plan.accepted_level:
        return "The signal shows signs of a defect, or is past a limit."
    return ""
