"""Reading the alarm history: entries of what happened, and the episodes that they add up to.

An episode is one occurrence of an alarm, from its raise to its end.
"""

import sqlite3
import time
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from gearwarden.agent.protocol.alarm_state import AlarmState, Ending, Phase
from gearwarden.models.events import Event, Kind, Severity

# A device's messages are ordered by (epoch, sequence), which no clock can disturb. The epoch
# rises when another database speaks under the device's name.
Position = tuple[int, int]
OWN_EPOCH = 0  # of the alarms that the console raises
# What was found when someone went to look.
Outcome = Literal["confirmed", "false", "unknown"]

# Entries that no event or person made. Most record what a device's list of alarms showed.
GONE = "gone"  # no longer listed; `detail` is the ending
STILL = "still"  # listed, though it seemed to have ended
SINCE = "since"  # `detail` is the time of its first raise, as the device writes it
CAPTURED = "captured"  # `detail` names the waveform
FOUND_ACKNOWLEDGED, FOUND_SHELVED = "acked", "shelved"
RAN_OUT = "ran out"  # of a shelving
INFERRED = (GONE, STILL, SINCE, CAPTURED, FOUND_ACKNOWLEDGED, FOUND_SHELVED, RAN_OUT)

ALARM = "device = ? AND machine = ? AND alarm = ?"
IN_SERVICE = "device NOT IN (SELECT device FROM gateways WHERE retired)"
OPEN = f"(ended IS NULL OR waiting) AND shelved_until IS NULL AND {IN_SERVICE}"
BY_PEOPLE = f"who IS NOT NULL AND change NOT IN {INFERRED}"


class AlarmKey(NamedTuple):
    device: str
    machine: str
    alarm: str | None  # None for an act on the machine itself, such as a push


class Entry(Struct):
    key: AlarmKey
    position: Position
    time: float
    change: str  # an event's own word, one of INFERRED, or what a person did
    who: str | None = None
    text: str = ""  # a person's note, or else the event's message
    until: float | None = None  # of a shelving, on the console's clock
    event: Event | None = None
    order: str | None = None  # the id of the order behind it
    detail: str | None = None
    id: int = 0
    episode: int | None = None


class Note(Struct, frozen=True):
    who: str
    time: float
    text: str


class Episode(Struct, kw_only=True):
    id: int  # of its first entry
    device: str
    machine: str
    epoch: int
    sequence: int
    started: float
    ended: float | None = None
    event: Event  # its last raise or update, with only the words of its evidence
    headline: str
    state: AlarmState
    latest: bool = True  # no later episode of this alarm has begun
    called_out: bool = False  # False for info, and for one that came and went under a shelving
    shelved_by: str | None = None  # the last who did, even if that is over
    notes: list[Note] = []
    outcome: Outcome | None = None

    @property
    def alarm(self) -> str:
        return self.event.alarm

    @property
    def key(self) -> AlarmKey:
        return AlarmKey(self.device, self.machine, self.alarm)

    @property
    def kind(self) -> Kind:
        return self.event.kind

    @property
    def severity(self) -> Severity:
        return self.event.severity

    @property
    def level(self) -> int:
        return self.state.level

    @property
    def message(self) -> str:
        return self.event.message

    @property
    def ending(self) -> Ending | None:
        return self.state.ending

    @property
    def acknowledged_by(self) -> str | None:
        return self.state.acknowledged_by

    @property
    def shelved_until(self) -> float | None:
        """A shelving belongs to the alarm, and so to its latest episode."""
        return self.state.shelf.ends if self.state.shelf and self.latest else None

    @property
    def shelved(self) -> bool:
        return (self.shelved_until or 0) > time.time()

    @property
    def standing(self) -> Phase:
        return self.state.phase(time.time()) if self.called_out or self.state.active else "cleared"

    @property
    def waiting(self) -> bool:
        """Whether it asks to be acknowledged."""
        return self.called_out and not self.acknowledged_by and self.shelved_until is None


def folded(text: str) -> str:
    """As searches compare it: in one case, and with one spelling of each accented letter."""
    return unicodedata.normalize("NFKC", text).casefold()


def entries(db: sqlite3.Connection, clause: str, values: Sequence[Any] = ()) -> Iterator[Entry]:
    rows = db.execute(
        "SELECT device, machine, alarm, epoch, sequence, time, change, who, text, until, event,"
        f" order_id, detail, id, episode FROM journal WHERE {clause}",
        values,
    )
    for row in rows:
        moment, change, who, text, until, body, *rest = row[5:]
        event = _EVENT.decode(body) if body else None
        yield Entry(AlarmKey(*row[:3]), row[3:5], moment, change, who, text, until, event, *rest)


def episodes(db: sqlite3.Connection, clause: str, values: Sequence[Any] = ()) -> list[Episode]:
    rows = db.execute(f"SELECT body FROM episodes WHERE {clause}", values)
    return [_EPISODE.decode(body) for (body,) in rows]


def all_active(db: sqlite3.Connection) -> list[Episode]:
    """As one row: each row read gives up Python's lock, and under load waits to get it back."""
    query = "SELECT group_concat(body) FROM episodes WHERE ended IS NULL"
    return _EPISODES.decode(f"[{db.execute(query).fetchone()[0] or ''}]")


def active(db: sqlite3.Connection, device: str, machine: str) -> list[Episode]:
    return episodes(db, "device = ? AND machine = ? AND ended IS NULL", (device, machine))


def latest(db: sqlite3.Connection, key: Sequence[str | None]) -> Episode | None:
    found = episodes(db, f"{ALARM} ORDER BY epoch DESC, sequence DESC, id DESC LIMIT 1", key)
    return found[0] if found else None


def episode_of(db: sqlite3.Connection, entry_id: int) -> Episode | None:
    """Found through any of its entries, so that a link survives an earlier raise arriving late."""
    found = episodes(db, "id = (SELECT episode FROM journal WHERE id = ?)", (entry_id,))
    return found[0] if found else None


def story(db: sqlite3.Connection, episode: Episode) -> list[Entry]:
    return list(entries(db, "episode = ? ORDER BY epoch, sequence, id", (episode.id,)))


def last_position(db: sqlite3.Connection, episode: Episode) -> Position:
    query = "SELECT epoch, sequence FROM journal WHERE episode = ? ORDER BY 1 DESC, 2 DESC LIMIT 1"
    epoch, sequence = db.execute(query, (episode.id,)).fetchone()
    return epoch, sequence


_EVENT, _EPISODE = msgspec.json.Decoder(Event), msgspec.json.Decoder(Episode)
_EPISODES = msgspec.json.Decoder(list[Episode])
