"""The fleet as it is now, and its machines ranked worst first."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from gearwarden.agent.protocol.messages import GATEWAY, Description, State, Status
from gearwarden.tools.console import alarm_history
from gearwarden.tools.console.alarm_history import Episode

# Two heartbeats may go missing before a gateway counts as silent.
SILENT_AFTER_HEARTBEATS = 2.5
SILENT_MARGIN_SECONDS = 5.0
LONGEST_HEARTBEAT = 7 * 86400
SILENT_ALARM = "gateway_silent"

# Worst first. "unknown" is a machine that nothing is judging, which must not look healthy.
CONDITIONS = ("danger", "warning", "silent", "unknown", "shelved", "info", "good")


@dataclass
class Gateway:
    device: str
    seen: float  # by the console's clock
    retired: bool = False
    status: Status | None = None
    machines: dict[str, "Watched"] = field(default_factory=dict)

    def silence(self, now: float) -> str | None:
        """Why nothing is known about its machines now, if so."""
        status = self.status
        if status and not status.online:
            return "was stopped" if status.reason == "stopped" else "lost its connection"
        heartbeat = min(status.heartbeat_seconds, LONGEST_HEARTBEAT) if status else 300
        overdue = now - self.seen > SILENT_AFTER_HEARTBEATS * heartbeat + SILENT_MARGIN_SECONDS
        return "has stopped reporting" if overdue else None


@dataclass
class Watched:
    id: int
    device: str
    name: str
    state: State | None = None
    description: Description | None = None


@dataclass(frozen=True)
class Row:
    gateway: Gateway
    machine: Watched
    alarms: list[Episode]  # its own and its gateway's, worst first
    silent: bool
    current: bool  # False if the gateway is silent or the console has lost the broker

    @property
    def condition(self) -> str:
        loud = {alarm.severity for alarm in self.alarms if _speaks_for_machine(alarm)}
        state = self.machine.state
        judged = self.current and state and state.connected and state.model
        applies = {
            "danger": "danger" in loud,
            "warning": "warning" in loud,
            "silent": self.silent,
            "unknown": not judged,
            "shelved": any(alarm.shelved for alarm in self.alarms),
            "info": "info" in loud,
        }
        return next(name for name in CONDITIONS if applies.get(name, True))

    @property
    def health(self) -> float | None:
        state = self.machine.state
        if not (self.current and state and state.connected) or state.health is None:
            return None
        return min(max(state.health, 0.0), 100.0)

    @property
    def activity(self) -> str:
        state = self.machine.state
        if not self.current or state is None:
            return "no report"
        if not state.connected:
            return "no signal"
        if state.baseline_progress is not None:
            return f"learning, {min(max(state.baseline_progress, 0), 1):.0%}"
        return {"unseen": "unseen regime", "unknown": "not judged"}.get(state.state, state.state)

    def matches(self, words: Sequence[str]) -> bool:
        machine, alarms = self.machine, (alarm.headline for alarm in self.alarms)
        model = machine.state.model if machine.state else None
        text = " ".join([machine.name, machine.device, self.activity, model or "", *alarms])
        return all(word.casefold() in text.casefold() for word in words)


class Fleet:
    """One thread changes it; others only read."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.gateways = {
            device: Gateway(device, seen, retired, msgspec.json.decode(status, type=Status | None))
            for device, seen, retired, status in db.execute("SELECT * FROM gateways")
        }
        self.epochs: dict[tuple[str, str], int] = {
            (device, store): epoch for epoch, device, store in db.execute("SELECT * FROM epochs")
        }
        for number, device, name, state, description in db.execute("SELECT * FROM machines"):
            self.gateways[device].machines[name] = Watched(
                number,
                device,
                name,
                state and msgspec.json.decode(state, type=State),
                description and msgspec.json.decode(description, type=Description),
            )

    def find(self, device: str, machine: str) -> Watched | None:
        gateway = self.gateways.get(device)
        return gateway.machines.get(machine) if gateway else None

    def rows(self, db: sqlite3.Connection, now: float, listening: bool) -> list[Row]:
        alarms = defaultdict(list)
        for episode in alarm_history.episodes(db, "ended IS NULL"):
            alarms[episode.device, episode.machine].append(episode)
        rows = [
            _row(gateway, machine, alarms[device, name] + alarms[device, GATEWAY], now, listening)
            for device, gateway in list(self.gateways.items())
            for name, machine in list(gateway.machines.items())
            if not gateway.retired and (not gateway.status or name in gateway.status.machines)
        ]
        return sorted(rows, key=_rank)

    def row(self, db: sqlite3.Connection, machine: Watched, now: float, listening: bool) -> Row:
        alarms = [
            a
            for name in (machine.name, GATEWAY)
            for a in alarm_history.active(db, machine.device, name)
        ]
        return _row(self.gateways[machine.device], machine, alarms, now, listening)


def _speaks_for_machine(alarm: Episode) -> bool:
    return not alarm.shelved and alarm.alarm != SILENT_ALARM


def _row(
    gateway: Gateway, machine: Watched, alarms: list[Episode], now: float, listening: bool
) -> Row:
    silent = listening and gateway.silence(now) is not None
    alarms.sort(key=lambda alarm: (alarm.shelved, -alarm.level, alarm.kind != "machine"))
    return Row(gateway, machine, alarms, silent, listening and not silent)


def _rank(row: Row) -> tuple[int, float, str, str]:
    # Health counts in steps, or healthy machines would keep changing places.
    health = 100 if row.health is None else row.health
    step = round(health / 20)
    return CONDITIONS.index(row.condition), step, row.machine.name, row.machine.device
