"""Making the history agree with what a device says is active, where events have not told us."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gearwarden.agent.protocol.alarm_state import Ending, details_of
from gearwarden.agent.protocol.commands import MAX_SHELF_SECONDS
from gearwarden.agent.protocol.messages import ActiveAlarm, ShelvedAlarm, State, Status
from gearwarden.tools.console import alarm_history as history
from gearwarden.tools.console import journal
from gearwarden.tools.console.alarm_history import ALARM, OWN_EPOCH, Entry, Episode, Position
from gearwarden.tools.console.decoding import MAX_TEXT, plausible_time, unix_time

SHELF_SLACK_SECONDS = 60


class Listing(NamedTuple):
    """A device's list of one machine's alarms."""

    report: State | Status
    position: Position | None  # a Status has none
    now: float

    @property
    def moment(self) -> float:
        return plausible_time(self.report.time, self.now)

    def covers(self, db: sqlite3.Connection, episode: Episode) -> bool:
        """Whether it was made after all that is known of the episode."""
        if episode.epoch == OWN_EPOCH:
            return False
        if self.position is None:
            return episode.started < self.moment
        return history.last_position(db, episode) <= self.position


def end_unlisted(db: sqlite3.Connection, episodes: Sequence[Episode], listing: Listing) -> None:
    listed = {alarm.event.alarm[:MAX_TEXT] for alarm in listing.report.alarms}
    for episode in episodes:
        if episode.alarm not in listed and listing.covers(db, episode):
            end(db, episode, listing.moment, "unknown", listing.position)


def end(
    db: sqlite3.Connection,
    episode: Episode,
    moment: float,
    ending: Ending,
    position: Position | None = None,
) -> None:
    entry = Entry(episode.key, position or (0, 0), moment, history.GONE, detail=ending)
    journal.append(db, episode, entry)


def adopt(db: sqlite3.Connection, device: str, machine: str, listing: Listing) -> None:
    """Take over what the list says of each alarm in it. Their events must be in the journal."""
    alarms = {alarm.event.alarm[:MAX_TEXT]: alarm for alarm in listing.report.alarms}
    shelves = {shelf.alarm[:MAX_TEXT]: shelf for shelf in _shelves(listing.report)}
    for name in alarms | shelves:
        episode = history.latest(db, (device, machine, name))
        if episode is None or not listing.covers(db, episode):
            continue
        alarm, position = alarms.get(name), listing.position or (0, 0)
        if alarm and not episode.state.active:
            if listing.position is None:
                continue  # its clear may have overtaken the list
            still = Entry(episode.key, position, listing.moment, history.STILL, event=alarm.event)
            journal.append(db, episode, still)
            episode = history.latest(db, episode.key) or episode
        missed = list(_origins(db, episode, alarm, position)) if alarm else []
        if not _overruled(db, episode):
            missed += _acts(episode, alarm, shelves.get(name), position, listing.now)
        for entry in missed:
            journal.append(db, episode, entry)


def _origins(
    db: sqlite3.Connection, episode: Episode, alarm: ActiveAlarm, position: Position
) -> Iterator[Entry]:
    """When it began and its waveform, for a console that missed its raise."""
    if alarm.since and alarm.since != episode.state.since:
        began = plausible_time(alarm.since, episode.started)
        yield Entry(episode.key, position, began, history.SINCE, detail=alarm.since[:MAX_TEXT])
    capture = alarm.capture and alarm.capture[:MAX_TEXT]
    if capture and capture not in captures(history.story(db, episode)):
        yield Entry(episode.key, position, episode.started, history.CAPTURED, detail=capture)


def captures(story: Sequence[Entry]) -> dict[str, str]:
    """The waveforms of an episode, oldest first, and the severity at which each was taken."""
    found: dict[str, str] = {}
    severity = ""
    for entry in story:
        name = entry.detail if entry.change == history.CAPTURED else None
        if entry.event and entry.change in ("raise", "update", history.STILL):
            severity, name = entry.event.severity, details_of(entry.event).capture
        if name:
            found.setdefault(name, severity)
    return found


def _acts(
    episode: Episode,
    alarm: ActiveAlarm | None,
    shelf: ShelvedAlarm | None,
    position: Position,
    now: float,
) -> Iterator[Entry]:
    def entry(change: str, who: str = "", note: str = "") -> Entry:
        return Entry(episode.key, position, now, change, who[:MAX_TEXT] or None, note[:MAX_TEXT])

    if shelf:
        until = now + min(shelf.seconds, MAX_SHELF_SECONDS)
        if until > now and abs(until - (episode.shelved_until or 0)) > SHELF_SLACK_SECONDS:
            found = entry(history.FOUND_SHELVED, shelf.by, shelf.note)
            found.until, found.detail = until, str(min(max(shelf.level, 1), 3))
            yield found
    elif episode.shelved_until:
        yield entry(history.RAN_OUT)
    if alarm and alarm.acknowledged_by and not episode.acknowledged_by:
        yield entry(history.FOUND_ACKNOWLEDGED, alarm.acknowledged_by, alarm.note)


def _overruled(db: sqlite3.Connection, episode: Episode) -> bool:
    """Whether someone has shelved or unshelved it here, and the gateway has not followed."""
    row = db.execute(
        f"SELECT event IS NULL AND change != ? FROM journal WHERE {ALARM}"
        " AND change IN ('shelve', 'unshelve', ?) ORDER BY epoch DESC, sequence DESC, id DESC",
        (history.RAN_OUT, *episode.key, history.RAN_OUT),
    ).fetchone()
    return bool(row and row[0])


def _shelves(report: State | Status) -> Iterator[ShelvedAlarm]:
    for alarm in report.alarms:  # a gateway of the first release gives only the end
        until, made = unix_time(alarm.shelved_until), unix_time(report.time)
        if until and made:
            yield ShelvedAlarm(
                alarm=alarm.event.alarm, level=alarm.event.level, seconds=until - made
            )
    yield from report.shelved
