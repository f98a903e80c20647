"""The fleet as it is now: each machine's verdict, worst first."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from gearwarden.agent.protocol.messages import GATEWAY, MachineReport, State, Status
from gearwarden.models.decision.verdict import Verdict, give_verdict
from gearwarden.models.events import Judged
from gearwarden.tools.console import alarm_history
from gearwarden.tools.console.alarm_history import Episode, folded
from gearwarden.tools.console.decoding import unix_time

# Two heartbeats may go missing before a gateway counts as silent.
SILENT_AFTER_HEARTBEATS = 2.5
SILENT_MARGIN_SECONDS = 5.0
LONGEST_HEARTBEAT = 7 * 86400
LATEST_TIME = 1e11  # Unix seconds; a calendar holds no more
SILENT_ALARM = "gateway_silent"
BASELINE_ALARM = "agent.baseline"  # learning waits for a person's word
# These alarms about a gateway say that its reports may be stale. Under its others they are sound.
REPORTS_IN_DOUBT = (
    "agent.broker_refuses",
    "agent.duplicate_name",
    "agent.reporting",
    "agent.stuck",
    "agent.unconfirmed",
)

# A row's condition is its verdict, with two cases set apart for the morning round: "silent" is not
# judged because the gateway is gone, and "shelved" is a warning or danger that was put aside.
CONDITIONS = {
    "danger": "Danger",
    "warning": "Warning",
    "silent": "Silent",
    "unknown": "Not judged",
    "suspect": "Suspect",
    "shelved": "Shelved",
    "learning": "Learning",
    "stopped": "Stopped",
    "good": "Healthy",
}
_RANKS = {name: rank for rank, name in enumerate(CONDITIONS)}


@dataclass
class Gateway:
    device: str
    seen: float  # by the console's clock
    retired: bool = False
    status: Status | None = None
    machines: dict[str, "Watched"] = field(default_factory=dict)
    boots: dict[str, float] = field(default_factory=dict)  # its last few, and each one's uptime
    shared_until: float = 0.0  # another gateway was lately heard under this name

    @property
    def patience(self) -> float:
        heartbeat = min(self.status.heartbeat_seconds, LONGEST_HEARTBEAT) if self.status else 300
        return SILENT_AFTER_HEARTBEATS * heartbeat + SILENT_MARGIN_SECONDS

    def silence(self, now: float) -> str | None:
        """Why nothing is known about its machines now, if so."""
        if self.status and not self.status.online:
            return "was stopped" if self.status.reason == "stopped" else "lost its connection"
        return "has stopped reporting" if now - self.seen > self.patience else None

    def runs(self, machine: str) -> bool:
        return self.status is None or machine in self.status.machines


@dataclass
class Watched:
    id: int
    device: str
    name: str
    state: State | None = None
    description: MachineReport | None = None


@dataclass(frozen=True)
class Hearing:
    """How well the fleet can be heard at one moment."""

    now: float
    listening: bool = True
    rejoining: bool = False  # the broker is just back, and gateways may not have noticed yet

    def is_silent(self, gateway: Gateway, alarmed: bool) -> bool:
        """`alarmed` says that it was silent already."""
        if not (self.listening and gateway.silence(self.now)):
            return False
        stopped = gateway.status is not None and gateway.status.reason == "stopped"
        return alarmed or stopped or not self.rejoining


@dataclass(frozen=True)
class Row:
    gateway: Gateway
    machine: Watched
    alarms: list[Episode]  # its own and its gateway's, worst first
    verdict: Verdict
    condition: str  # a key of CONDITIONS
    silent: bool
    current: bool  # whether its state can be taken for the present

    @property
    def title(self) -> str:
        words = CONDITIONS[self.condition]
        return f"{CONDITIONS[self.verdict.standing]}, shelved" if words == "Shelved" else words

    @property
    def health(self) -> float | None:
        """Only of a machine that is being judged now."""
        state = self.machine.state
        unjudged = self.verdict.standing in ("not_judged", "learning", "stopped")
        if unjudged or not (self.current and state and state.connected) or state.health is None:
            return None
        return _bounded(state.health)

    @property
    def last_judged(self) -> Judged | None:
        if (judged := self.verdict.last_judged) is None:
            return None
        return Judged(_bounded(judged.health), self._on_our_clock(judged.time))

    @property
    def stopped_since(self) -> float | None:
        return self._on_our_clock(self.verdict.stopped_since)

    @property
    def reason(self) -> str:
        """The verdict's, unless one of the alarms says just that."""
        reason = self.verdict.reason
        return "" if any(alarm.message == reason for alarm in self.alarms) else reason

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
        machine, state = self.machine, self.machine.state
        model = state.model if state else None
        own = [machine.name, machine.device, self.title, self.activity, model]
        notes = [note.text for alarm in self.alarms for note in alarm.notes]
        text = folded(" ".join(filter(None, own + [a.headline for a in self.alarms] + notes)))
        return all(folded(word) in text for word in words)

    def _on_our_clock(self, moment: float | None) -> float | None:
        """An unsynchronised clock still tells how long before its last report something was."""
        state, status = self.machine.state, self.gateway.status
        if moment is None or not 0 <= moment < LATEST_TIME:
            return None
        if state is None or state.clock_synced:
            return moment
        reported = max(unix_time(each.time) or 0 for each in (state, status) if each)
        return self.gateway.seen - max(reported - moment, 0)


class Fleet:
    """One thread changes it; others only read."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.gateways = {
            device: Gateway(device, seen, retired, msgspec.json.decode(status, type=Status | None))
            for device, seen, retired, status in db.execute("SELECT * FROM gateways")
        }
        self.epochs: dict[str, dict[str, int]] = defaultdict(dict)  # by device and store
        for epoch, device, store in db.execute("SELECT * FROM epochs"):
            self.epochs[device][store] = epoch
        for number, device, name, state, description in db.execute("SELECT * FROM machines"):
            self.gateways[device].machines[name] = Watched(
                number,
                device,
                name,
                state and msgspec.json.decode(state, type=State),
                description and msgspec.json.decode(description, type=MachineReport),
            )

    def find(self, device: str, machine: str) -> Watched | None:
        gateway = self.gateways.get(device)
        return gateway.machines.get(machine) if gateway else None

    def in_service(self) -> list[Watched]:
        return [
            machine
            for gateway in list(self.gateways.values())
            for name, machine in list(gateway.machines.items())
            if not gateway.retired and gateway.runs(name)
        ]

    def rows(self, db: sqlite3.Connection, hearing: Hearing) -> list[Row]:
        alarms = defaultdict(list)
        for episode in alarm_history.all_active(db):
            alarms[episode.device, episode.machine].append(episode)
        rows = []
        for machine in self.in_service():
            active = alarms[machine.device, machine.name] + alarms[machine.device, GATEWAY]
            rows.append(_row(self.gateways[machine.device], machine, active, hearing))
        return sorted(rows, key=_rank)

    def row(self, db: sqlite3.Connection, machine: Watched, hearing: Hearing) -> Row:
        names = (machine.name, GATEWAY)
        alarms = [a for name in names for a in alarm_history.active(db, machine.device, name)]
        return _row(self.gateways[machine.device], machine, alarms, hearing)


def _row(gateway: Gateway, machine: Watched, alarms: list[Episode], hearing: Hearing) -> Row:
    alarms.sort(key=lambda alarm: (alarm.shelved, -alarm.level, alarm.kind != "machine"))
    state, unheard = machine.state, _unheard(gateway, machine, hearing)
    silent = hearing.is_silent(gateway, any(alarm.alarm == SILENT_ALARM for alarm in alarms))
    if silent:
        unheard = f"Its gateway {gateway.silence(hearing.now)}."
    no_samples = "No samples are arriving." if state and not state.connected else ""
    telling = [a for a in alarms if a.machine != GATEWAY or a.alarm in REPORTS_IN_DOUBT]
    verdict = give_verdict(
        state,
        [alarm.event for alarm in telling],
        learning=bool(state and state.model is None and state.baseline_progress is not None),
        unheard=unheard or no_samples,
    )
    condition = _condition(verdict, telling, silent)
    return Row(gateway, machine, alarms, verdict, condition, silent, current=not unheard)


def _unheard(gateway: Gateway, machine: Watched, hearing: Hearing) -> str:
    if not hearing.listening:
        return "The console is not receiving reports."
    if hearing.now < gateway.shared_until:
        return f"Two gateways report as {gateway.device}, so this may be the other's reading."
    if gateway.silence(hearing.now):
        return "Its gateway has not been heard since the broker came back."
    return "" if gateway.runs(machine.name) else "Its gateway no longer watches it."


def _condition(verdict: Verdict, alarms: list[Episode], silent: bool) -> str:
    if verdict.standing in ("danger", "warning"):
        put_aside = all(alarm.shelved or alarm.severity == "info" for alarm in alarms)
        return "shelved" if put_aside and not silent else verdict.standing
    if verdict.standing == "not_judged":
        return "silent" if silent else "unknown"
    return "good" if verdict.standing == "healthy" else verdict.standing


def _rank(row: Row) -> tuple[int, float, str, str]:
    judged, health = row.verdict.last_judged, row.health
    if health is None:
        health = judged.health if judged else 100
    if row.condition == "good":  # in steps, or healthy machines would keep changing places
        health = min(health // 20, 4)
    return _RANKS[row.condition], health, row.machine.name, row.machine.device


def _bounded(health: float) -> float:
    return min(max(health, 0.0), 100.0)
