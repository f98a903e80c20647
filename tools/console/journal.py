"""Writing the alarm history.

Episodes are worked out from the entries, in the device's own order and by the state machine that
the gateway follows. So they come out the same however late or often the events arrive.
"""

import sqlite3
from typing import cast

import msgspec
from msgspec.structs import replace

from gearwarden.agent.protocol.alarm_state import AlarmState, Ending, Shelf, details_of
from gearwarden.models.events import SEVERITY_LEVEL, Event
from gearwarden.tools.charts.wording import headline
from gearwarden.tools.console import alarm_history as history
from gearwarden.tools.console.alarm_history import (
    ALARM,
    AlarmKey,
    Entry,
    Episode,
    Note,
    Outcome,
    Position,
)

# Everything here follows from the journal. The columns beside `body` are for finding and sorting.
EPISODES_SCHEMA = """
CREATE TABLE episodes (
    id INTEGER PRIMARY KEY, device, machine, alarm, epoch, sequence, started REAL, ended REAL,
    kind, severity, waiting INTEGER, shelved_until REAL, words, body BLOB);
CREATE INDEX episodes_order ON episodes (device, machine, alarm, epoch, sequence);
CREATE INDEX episodes_active ON episodes (device, machine) WHERE ended IS NULL;
CREATE INDEX episodes_open ON episodes (shelved_until, waiting, device)
    WHERE ended IS NULL OR waiting;
CREATE INDEX episodes_shelved ON episodes (shelved_until) WHERE shelved_until IS NOT NULL;
CREATE INDEX episodes_time ON episodes (started);
"""

# The console's own conclusions, which the device's word replaces.
_PRESUMED_ENDINGS = ("unknown", "machine_removed")


def add(db: sqlite3.Connection, entry: Entry) -> bool:
    """Returns False, and changes nothing, for an event that is already there."""
    event = entry.event
    added = db.execute(
        "INSERT OR IGNORE INTO journal (device, machine, alarm, epoch, sequence, time, change, who,"
        " text, until, event_id, event, order_id, detail, announced)"
        f" VALUES ({'?, ' * 14} 0)",
        (
            *entry.key,
            *entry.position,
            *(entry.time, entry.change, entry.who, entry.text, entry.until),
            event.id if event and entry.change != history.STILL else None,
            *(event and msgspec.json.encode(event), entry.order, entry.detail),
        ),
    ).rowcount
    if not added:
        return False
    changed = entry.position
    if event and entry.order:
        changed = min(changed, _drop_stand_in(db, entry) or changed)
    if entry.key.alarm is not None:
        _rebuild(db, entry.key, changed, whole=changed != entry.position)
    return True


def append(db: sqlite3.Connection, episode: Episode, entry: Entry) -> None:
    """Add an entry of the console's own after all that is known of this episode."""
    add(db, replace(entry, position=max(entry.position, history.last_position(db, episode))))


def rebuild_all(db: sqlite3.Connection) -> None:
    alarms = "SELECT DISTINCT device, machine, alarm FROM journal WHERE alarm IS NOT NULL"
    for key in db.execute(alarms).fetchall():
        _rebuild(db, AlarmKey(*key), (-1, 0))


def first_announcement(db: sqlite3.Connection, event: Event) -> int | None:
    """The id of the event's entry, once; afterwards None."""
    row = db.execute(
        "UPDATE journal SET announced = 1"
        " WHERE device = ? AND machine = ? AND event_id = ? AND NOT announced RETURNING id",
        (event.device, event.machine, event.id),
    ).fetchone()
    return row[0] if row else None


def _drop_stand_in(db: sqlite3.Connection, entry: Entry) -> Position | None:
    """An order is entered when it is given. The gateway's event then takes that entry's place."""
    row = db.execute(
        "DELETE FROM journal WHERE order_id = ? AND device = ? AND change = ? AND event IS NULL"
        " AND (alarm IS NULL OR alarm = ?) RETURNING alarm, epoch, sequence",
        (entry.order, entry.key.device, entry.change, entry.key.alarm),
    ).fetchone()
    return (row[1], row[2]) if row and row[0] is not None else None


def _rebuild(db: sqlite3.Connection, key: AlarmKey, changed: Position, whole: bool = False) -> None:
    """Replay from the start of the episode that changed; or only the new entry, if it is last."""
    onward = f"{ALARM} AND (epoch, sequence) >= (?, ?)"
    in_order = f"{onward} ORDER BY epoch, sequence, id"
    before = f"{ALARM} AND (epoch, sequence) < (?, ?) ORDER BY epoch DESC, sequence DESC, id DESC"
    replayed = list(history.entries(db, in_order, (*key, *changed)))
    earlier = history.episodes(db, f"{before} LIMIT 1", (*key, *changed))
    if earlier and (whole or len(replayed) > 1):
        changed = earlier[0].epoch, earlier[0].sequence
        replayed = list(history.entries(db, in_order, (*key, *changed)))
        earlier = history.episodes(db, f"{before} LIMIT 1", (*key, *changed))
    current = earlier[0] if earlier else None
    rebuilt = {}
    if current:
        current.latest, rebuilt[current.id] = True, current
    for entry in replayed:
        # An entry that shares its position with the next episode's first has been counted.
        if earlier and current is earlier[0] and entry.episode == current.id and not entry.event:
            continue
        current = _apply(current, entry)
        if current:
            rebuilt[current.id] = current
        if (owner := current and current.id) != entry.episode:
            db.execute("UPDATE journal SET episode = ? WHERE id = ?", (owner, entry.id))
    db.execute(f"DELETE FROM episodes WHERE {onward}", (*key, *changed))
    db.executemany(f"REPLACE INTO episodes VALUES ({'?, ' * 13} ?)", map(_row, rebuilt.values()))


def _row(e: Episode) -> tuple[object, ...]:
    people = (e.acknowledged_by, e.state.ended_by, e.shelved_by)
    notes = (f"{note.who} {note.text}" for note in e.notes)
    words = (*e.key, e.severity, e.headline, e.message, e.outcome, *people, *notes)
    return (
        *(e.id, *e.key, e.epoch, e.sequence, e.started, e.ended, e.kind, e.severity, e.waiting),
        *(e.shelved_until, history.folded(" ".join(filter(None, words))), msgspec.json.encode(e)),
    )


def _apply(episode: Episode | None, entry: Entry) -> Episode | None:
    """The episode to which the entry belongs, brought up to date."""
    if entry.event and entry.change in ("raise", "update", history.STILL):
        episode = _raised(episode, entry, entry.event)
    elif episode is None:
        return None
    elif entry.change == "clear" and entry.event:
        details = details_of(entry.event)
        if episode.ending in _PRESUMED_ENDINGS:
            episode.state = replace(episode.state, active=True)
        _end(episode, entry.time, details.ending, details.by)
    elif entry.change == history.GONE:
        _end(episode, entry.time, cast(Ending, entry.detail or "unknown"))
    elif entry.change == history.SINCE:
        episode.started = min(episode.started, entry.time)
        episode.state = replace(episode.state, since=entry.detail or episode.state.since)
    else:
        _acted_on(episode, entry)
    state = episode.state
    if state.shelf:
        episode.shelved_by = state.shelf.by or episode.shelved_by
    episode.called_out |= state.active and state.level > SEVERITY_LEVEL["info"] and not state.shelf
    return episode


def _acted_on(episode: Episode, entry: Entry) -> None:
    state, who = episode.state.at(entry.time), entry.who or "someone"
    if entry.change in ("acknowledge", history.FOUND_ACKNOWLEDGED):
        state = state.acknowledged(who)
        episode.outcome = cast(Outcome | None, entry.detail) or episode.outcome
    elif entry.change in ("shelve", history.FOUND_SHELVED) and entry.until:
        level = int(entry.detail or state.level)
        state = state.shelved(Shelf(level, entry.until, entry.who or "", entry.text))
    elif entry.change in ("unshelve", history.RAN_OUT):
        state = state.unshelved()
    episode.state = state
    repeated = entry.change in history.INFERRED and any(n.text == entry.text for n in episode.notes)
    if entry.who and entry.text and not repeated:
        episode.notes.append(Note(who, entry.time, entry.text))


def _end(episode: Episode, time: float, ending: Ending, by: str = "") -> None:
    if episode.state.active:
        episode.state, episode.ended = episode.state.ended(ending, by), max(time, episode.started)


def _raised(episode: Episode | None, entry: Entry, event: Event) -> Episode:
    level, title = SEVERITY_LEVEL[event.severity], headline(event.alarm, event.evidence)
    words = {name: value for name, value in event.evidence.items() if isinstance(value, str)}
    brief = replace(event, evidence=words)
    if episode and entry.change == history.STILL and episode.ending == "unknown":
        episode.state, episode.ended = replace(episode.state, active=True, ending=None), None
    if episode and episode.state.active:
        same_run = episode.epoch == entry.position[0]
        if entry.change == history.STILL or (
            same_run and (level > episode.level or entry.change == "update")
        ):
            episode.state = episode.state.at(entry.time).raised(level, event.time)
            if level >= episode.level:
                episode.event, episode.headline = brief, title
            return episode
        _end(episode, entry.time, "unknown")  # its clear is missing
    if episode:
        episode.latest = False
    return Episode(
        id=entry.id,
        device=entry.key.device,
        machine=entry.key.machine,
        epoch=entry.position[0],
        sequence=entry.position[1],
        started=entry.time,
        event=brief,
        headline=title,
        state=(episode.state.at(entry.time) if episode else AlarmState()).raised(level, event.time),
    )
