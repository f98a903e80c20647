"""What the pipeline gives out: a reading for each window, and events."""

from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

Kind = Literal["machine", "sensor", "system"]
Severity = Literal["info", "warning", "danger"]
# "unseen" is running in a regime that training never saw; "unknown" is not judged at all.
OperatingState = Literal["stopped", "settling", "running", "unseen", "unknown"]

SEVERITY_LEVEL: dict[Severity, int] = {"info": 1, "warning": 2, "danger": 3}


class Event(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    id: str  # unique, and the same when sent again
    # "update" gives new words for an alarm whose severity has not risen. "order" says that a
    # person's push, rollback, rebaseline or capture was carried out; `alarm` then names which.
    event: Literal["raise", "update", "clear", "acknowledge", "shelve", "unshelve", "order"]
    alarm: str
    kind: Kind
    severity: Severity
    level: int  # the severity as a number, for stores that drop text
    machine: str
    time: str | None  # ISO 8601; None where a recording carries no time
    seconds: float = 0.0  # of signal since the recording or the stream began
    message: str
    evidence: dict[str, Any] = {}
    recording: str | None = None
    device: str | None = None
    store: str | None = None  # the device's database, within which `sequence` rises
    sequence: int | None = None  # a device's own order, which no clock jump disturbs
    clock_synced: bool | None = None


class Condition(Struct, frozen=True):
    """Something found wrong at one moment, before any persistence."""

    severity: Severity
    message: str
    evidence: dict[str, Any] = {}  # for the event; nothing is decided by these
    fault: str | None = None  # another name is news to an alarm that is already active


class Prognosis(Struct, frozen=True):
    """Seconds until the danger limit, if the present trend holds."""

    expected: float
    earliest: float
    latest: float


class Judged(Struct, frozen=True):
    """The last moment at which a machine's condition could be judged."""

    health: float
    time: float | None  # Unix seconds


class Reading(Struct, kw_only=True):
    """What one window or telemetry row showed."""

    time: float | None  # Unix seconds at its end
    seconds: float
    state: OperatingState
    regime: int | None = None
    rpm: float | None = None
    health: float | None = None  # 100 as trained, 50 at the warning limit, 0 past danger
    anomalous: bool = False  # the default alarm's condition, before persistence
    doubt: str = ""  # why the machine cannot be judged in full now; empty if it can
    last_judged: Judged | None = None
    stopped_since: float | None = None  # Unix seconds
    scores: dict[str, float] = {}  # keys of Model.limits(); absent where not judged
    values: dict[str, float] = {}  # measurements worth a trend, such as "a1.rms"
    prognosis: Prognosis | None = None
    events: list[Event] = []


def iso_time(unix_seconds: float) -> str:
    moment = datetime.fromtimestamp(unix_seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
