"""What a gateway tells the broker: one JSON object for each topic.

gearwarden/<device>/status                   Status, retained; also the will
gearwarden/<device>/<machine>/event          Event
gearwarden/<device>/<machine>/state          State, retained
gearwarden/<device>/<machine>/description    MachineReport, retained
gearwarden/<device>/<machine>/orders         Orders, retained
gearwarden/<device>/<machine>/trend          Trend
gearwarden/<device>/<machine>/spectra        SpectraReport
"""

from typing import Any, Literal, NamedTuple
from urllib.parse import quote, unquote

from msgspec import Struct

from gearwarden.agent.protocol.base import Message, Report
from gearwarden.agent.protocol.fates import Orders
from gearwarden.agent.protocol.measurements import SpectraReport, Trend
from gearwarden.models.decision.verdict import Verdict
from gearwarden.models.events import Event, Judged, OperatingState, Prognosis
from gearwarden.models.machine.description import Machine
from gearwarden.models.spectra import Spectra
from gearwarden.models.telemetry.channel_range import ChannelRange

ROOT = "gearwarden"
# Stands in for the machine in events about the gateway itself, such as a full disk.
GATEWAY = "_gateway"
# Nothing larger is sent or accepted. Mosquitto 2.1 disconnects a client at 2,000,000.
MAX_PAYLOAD_BYTES = 1_000_000


class ActiveAlarm(Struct, frozen=True, kw_only=True):
    event: Event  # its last raise or update
    since: str | None  # when it was first raised
    acknowledged_by: str | None = None
    shelved_until: str | None = None
    capture: str | None = None  # the waveform of its last raise
    note: str = ""  # the last that came with an acknowledgement


class ShelvedAlarm(Struct, frozen=True, kw_only=True):
    """A shelving in force, whether or not its alarm is active."""

    alarm: str
    level: int  # anything more severe ends it
    seconds: float  # still to run when the message was made
    by: str = ""
    note: str = ""


class Learning(Struct, frozen=True, kw_only=True):
    """Running that is being gathered, or trained on."""

    purpose: Literal["commissioning", "baseline", "sensors", "accept"]
    progress: float  # 0 to 1; 1 in training
    hours: float  # of running, in all
    unwatched: str = ""  # a sentence on what is not checked meanwhile
    paused: str = ""  # a sentence on why it makes no progress; empty while it does
    channels: tuple[str, ...] = ()  # for "sensors"


class Status(Message, frozen=True, kw_only=True):
    """The gateway's heartbeat."""

    device: str
    online: bool
    # "lost" is the will, which dates from the start of the connection and lists no alarms.
    reason: Literal["running", "stopped", "lost"]
    time: str
    clock_synced: bool
    heartbeat_seconds: float  # the next status is due within this
    machines: list[str]
    software: str
    store: str  # changes when the database is replaced, and sequence numbers start again
    boot: str  # changes with every start; commands are bound to it
    identity: str  # lasts as long as the state folder; pushed models are bound to it
    remote: bool  # whether any key is trusted
    uptime_seconds: float = 0.0
    queued: int = 0  # messages waiting in the outbox
    dropped: dict[str, int] = {}  # messages pushed out of a full outbox, by their kind
    alarms: list[ActiveAlarm] = []  # about the gateway itself
    shelved: list[ShelvedAlarm] = []
    order_version: int = 1  # of the orders that it understands


class State(Report, frozen=True, kw_only=True):
    """How the machine is now. Its alarms hold every event with a lower sequence number."""

    state: OperatingState
    connected: bool  # samples are arriving
    health: float | None = None
    rpm: float | None = None
    regime: int | None = None
    prognosis: Prognosis | None = None
    alarms: list[ActiveAlarm] = []
    model: str | None = None
    previous_model: str | None = None
    baseline_progress: float | None = None  # 0 to 1 while a baseline is gathered; 1 in training
    samples: int = 0  # received since the agent started
    lost_samples: int = 0
    gaps: int = 0
    doubt: str = ""  # why the machine cannot be judged in full now
    last_judged: Judged | None = None
    stopped_since: float | None = None  # Unix seconds
    verdict: Verdict | None = None
    shelved: list[ShelvedAlarm] = []
    learning: Learning | None = None
    on_trial: bool = False  # the model has yet to prove that it runs here
    judged_windows: int = 0  # of running, since the model or the settings last changed
    setup: str = ""  # changes with the model, the settings or a new baseline; see Command.setup
    rollback_to: str = ""  # what a rollback would put in use, in words; empty if nothing


class MachineReport(Report, frozen=True, kw_only=True):
    """What changes only with the machine file or the model."""

    definition: Machine
    sample_rate: float | None
    model: str | None = None
    limits: dict[str, float] = {}  # for the keys of Trend.scores
    baseline_spectra: Spectra | None = None
    summary: Any = None  # what training learned
    ranges: dict[str, ChannelRange] = {}  # that each slow channel kept in training
    trained_on: str | None = None  # the machine whose model it is, which may be a twin
    differences: list[str] = []  # a sentence for each limit of the model's that is not in force
    settings_from: str = ""  # who pushed the machine file or limits in force; empty if nobody
    baseline_hours: float | None = None  # of running that a new baseline takes by default


# The last level of each topic, and what it carries.
MESSAGES: dict[str, type[Struct]] = {
    "status": Status,
    "event": Event,
    "state": State,
    "description": MachineReport,
    "orders": Orders,
    "trend": Trend,
    "spectra": SpectraReport,
}


class Address(NamedTuple):
    device: str
    machine: str | None  # None for a status
    kind: str  # a key of MESSAGES


def topic_level(name: str) -> str:
    """A name as exactly one level of a topic: wildcards and the like are percent-encoded."""
    return "".join(c if c.isprintable() and c not in "%/+#" else quote(c, safe="") for c in name)


def status_topic(device: str) -> str:
    return f"{ROOT}/{topic_level(device)}/status"


def machine_topic(device: str, machine: str, kind: str) -> str:
    return f"{ROOT}/{topic_level(device)}/{topic_level(machine)}/{kind}"


def fleet_filter(kind: str) -> str:
    """The subscription to one kind of message from every device."""
    return f"{ROOT}/+/status" if kind == "status" else f"{ROOT}/+/+/{kind}"


def parse_topic(topic: str) -> Address | None:
    """Who sent what; None for a topic that is not ours. Trust this above the payload's names."""
    root, *levels = topic.split("/")
    match levels:
        case [device, "status"] if root == ROOT:
            return Address(unquote(device), None, "status")
        case [device, machine, kind] if root == ROOT and kind in MESSAGES and kind != "status":
            return Address(unquote(device), unquote(machine), kind)
    return None
