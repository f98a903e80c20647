"""Everything that happened to each alarm, and the episodes that follow from it.

An episode lasts from a raise to its clear. Episodes are worked out again from the journal, in the
device's own order, so they come out the same however late or often the events arrive.
"""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from gearwarden.models.events import SEVERITY_LEVEL, Event, Kind, Severity
from gearwarden.tools.charts.wording import headline

Position = tuple[int, int]  # epoch and sequence
# What a device's list of active alarms showed, though the event that says so has not come.
INFERRED = GONE, SINCE, FOUND_ACKNOWLEDGED, FOUND_SHELVED = "gone", "since", "acked", "shelved"


class AlarmKey(NamedTuple):
    device: str
    machine: str
    alarm: str | None  # None for an act on the machine itself, such as a push


class Entry(Struct):
    key: AlarmKey
    position: Position
    time: float
    change: str  # an event's own word, one of INFERRED, "note", or what a person did to the machine
    who: str | None = None
    text: str = ""
    until: float | None = None  # of a shelving
    event: Event | None = None
    id: int = 0
    episode: int | None = None


class Episode(Struct):
    id: int  # of its first entry
    device: str
    machine: str
    alarm: str
    epoch: int
    sequence: int
    started: float
    ended: float | None
    kind: Kind
    severity: Severity
    headline: str
    message: str
    acknowledged_by: str | None = None
    shelved_until: float | None = None
    clock_synced: bool | None = None

    @property
    def key(self) -> AlarmKey:
        return AlarmKey(self.device, self.machine, self.alarm)

    @property
    def level(self) -> int:
        return SEVERITY_LEVEL[self.severity]

    @property
    def shelved(self) -> bool:
        return (self.shelved_until or 0) > time.time()

    @property
    def standing(self) -> str:
        """Its state, as ISA-18.2 knows them."""
        if self.ended is not None:
            waiting = not self.acknowledged_by and self.severity != "info"
            return "cleared, unacknowledged" if waiting else "cleared"
        if self.shelved:
            return "shelved"
        return "acknowledged" if self.acknowledged_by else "unacknowledged"


_ALARM = "device = ? AND machine = ? AND alarm = ?"
IN_SERVICE = "device NOT IN (SELECT device FROM gateways WHERE retired)"


def add(db: sqlite3.Connection, entry: Entry) -> None:
    """An event that is already there changes nothing."""
    event = entry.event
    added = db.execute(
        f"INSERT OR IGNORE INTO journal VALUES (NULL, {'?, ' * 12} NULL, 0)",
        (
            *entry.key,
            *entry.position,
            *(entry.time, entry.change, entry.who, entry.text, entry.until),
            *((event.id, msgspec.json.encode(event)) if event else (None, None)),
        ),
    ).rowcount
    if added and entry.key.alarm is not None:
        _rebuild(db, entry.key, entry.position)


def first_announcement(db: sqlite3.Connection, key: AlarmKey, event_id: str) -> bool:
    """True once for each event."""
    return bool(
        db.execute(
            "UPDATE journal SET announced = 1"
            " WHERE device = ? AND machine = ? AND event_id = ? AND NOT announced",
            (key.device, key.machine, event_id),
        ).rowcount
    )


def shelved_for(db: sqlite3.Connection, key: AlarmKey, event_id: str) -> bool:
    entry = "SELECT episode FROM journal WHERE device = ? AND machine = ? AND event_id = ?"
    return any(e.shelved for e in episodes(db, f"id = ({entry})", (*key[:2], event_id)))


def entries(db: sqlite3.Connection, clause: str, values: Sequence[Any] = ()) -> Iterator[Entry]:
    rows = db.execute(
        "SELECT device, machine, alarm, epoch, sequence, time, change, who, text, until, event, id,"
        f" episode FROM journal WHERE {clause}",
        values,
    )
    for device, machine, alarm, epoch, sequence, *middle, body, number, episode in rows:
        moment, change, who, text, until = middle
        event = msgspec.json.decode(body, type=Event) if body else None
        key = AlarmKey(device, machine, alarm)
        yield Entry(
            key, (epoch, sequence), moment, change, who, text, until, event, number, episode
        )


def episodes(db: sqlite3.Connection, clause: str, values: Sequence[Any] = ()) -> list[Episode]:
    return [Episode(*row) for row in db.execute(f"SELECT * FROM episodes WHERE {clause}", values)]


def active(db: sqlite3.Connection, device: str, machine: str) -> list[Episode]:
    return episodes(db, "device = ? AND machine = ? AND ended IS NULL", (device, machine))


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


def _rebuild(db: sqlite3.Connection, key: AlarmKey, changed: Position) -> None:
    """Replay from the start of the episode that changed; or only the new entry, if it is last."""
    onward = f"{_ALARM} AND (epoch, sequence) >= (?, ?)"
    in_order = f"{onward} ORDER BY epoch, sequence, id"
    earlier = episodes(
        db,
        f"{_ALARM} AND (epoch, sequence) <= (?, ?) ORDER BY epoch DESC, sequence DESC LIMIT 2",
        (*key, *changed),
    )
    start, replayed = changed, list(entries(db, in_order, (*key, *changed)))
    if earlier and len(replayed) > 1:
        start = earlier[0].epoch, earlier[0].sequence
        earlier, replayed = earlier[1:], list(entries(db, in_order, (*key, *start)))
    current = earlier[0] if earlier else None
    rebuilt = {current.id: current} if current else {}
    for entry in replayed:
        current = _apply(current, entry)
        if current:
            rebuilt[current.id] = current
        if (owner := current and current.id) != entry.episode:
            db.execute("UPDATE journal SET episode = ? WHERE id = ?", (owner, entry.id))
    db.execute(f"DELETE FROM episodes WHERE {onward}", (*key, *start))
    marks = ", ".join("?" * len(Episode.__struct_fields__))
    db.executemany(f"REPLACE INTO episodes VALUES ({marks})", map(astuple, rebuilt.values()))


def _apply(episode: Episode | None, entry: Entry) -> Episode | None:
    """The episode to which the entry belongs, brought up to date."""
    event = entry.event
    if event and entry.change in ("raise", "update"):
        return _raised(episode, entry, event)
    if episode is None:
        return None
    if entry.change in ("clear", GONE) and episode.ended is None:
        episode.ended = max(entry.time, episode.started)
    elif entry.change == SINCE:
        episode.started = entry.time
    elif entry.change in ("acknowledge", FOUND_ACKNOWLEDGED):
        episode.acknowledged_by = episode.acknowledged_by or entry.who or entry.text
    elif entry.change in ("shelve", "unshelve", FOUND_SHELVED):
        episode.shelved_until = entry.until
        if entry.change == "unshelve" and episode.ended is None:
            episode.acknowledged_by = None
    return episode


def _raised(episode: Episode | None, entry: Entry, event: Event) -> Episode:
    title = headline(event.alarm, event.evidence)
    rose = episode is not None and SEVERITY_LEVEL[event.severity] > episode.level
    # Shelving outlasts a clear, since its purpose is to quiet an alarm that comes and goes.
    shelf = episode.shelved_until if episode and not rose else None
    if episode and episode.ended is None:
        if episode.epoch == entry.position[0] and (rose or entry.change == "update"):
            episode.headline, episode.message = title, event.message
            episode.shelved_until = shelf
            if rose:
                episode.severity, episode.acknowledged_by = event.severity, None
            return episode
        episode.ended = max(entry.time, episode.started)  # its clear is missing
    return Episode(
        entry.id,
        entry.key.device,
        entry.key.machine,
        event.alarm,
        *entry.position,
        started=entry.time,
        ended=None,
        kind=event.kind,
        severity=event.severity,
        headline=title,
        message=event.message,
        shelved_until=shelf if shelf and shelf > entry.time else None,
        clock_synced=event.clock_synced,
    )
