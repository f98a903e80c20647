"""What a person does about an alarm.

An act is stored first, so it holds in this console whatever becomes of the link. The gateway is
then told, now or when it returns.
"""

import sqlite3
import time

from gearwarden.agent.protocol.alarm_state import Seen
from gearwarden.agent.protocol.commands import Acknowledge, Deed, Shelve, kind_of
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.models.errors import InputError
from gearwarden.tools.console import alarm_history, journal, orders
from gearwarden.tools.console.alarm_history import OWN_EPOCH, Entry, Episode
from gearwarden.tools.console.dispatcher import Dispatcher
from gearwarden.tools.console.forms import Answer, Form
from gearwarden.tools.console.service import Console

ANSWER_SECONDS = 5.0
DONE = {
    "acknowledge": "Acknowledged",
    "shelve": "Shelved",
    "unshelve": "Unshelved",
    "note": "Note added",
}


class AlarmActs:
    def __init__(self, console: Console, dispatcher: Dispatcher) -> None:
        self._console, self._dispatcher = console, dispatcher

    def act(self, change: str, shown: Episode, who: str, form: Form) -> Answer:
        """`change` is a key of DONE. Raises InputError, having changed nothing."""
        barrier, now = self._dispatcher.barrier(shown.device), time.time()
        with self._console.database.write() as db:
            if db.execute("SELECT 1 FROM journal WHERE order_id = ?", (form.id,)).fetchone():
                return Answer(f"{DONE[change]} already.")
            episode = alarm_history.episode_of(db, shown.id) or shown
            _check(change, episode, form)
            entry = Entry(episode.key, (0, 0), now, change, who, form.note, order=form.id)
            if change == "shelve":
                entry.until = now + 3600 * form.hours
            elif change == "acknowledge":
                entry.detail = form.outcome
            journal.append(db, episode, entry)
            deed = _deed(change, episode, form)
            if deed and not barrier:
                _keep_for_gateway(db, entry, deed)
        self._console.changed()
        if deed is None:
            return Answer(f"{DONE[change]}.")
        if barrier:
            return Answer(f"{DONE[change]} in this console only, since {barrier}.")
        self._dispatcher.follow_up()
        record = self._dispatcher.fate(shown.device, form.id, ANSWER_SECONDS, ANSWER_SECONDS)
        if record.fate == "refused":
            return Answer(f"{DONE[change]} in this console. The gateway refused: {record.message}")
        later = "" if record.fate == "done" else " The gateway will be told once it can be reached."
        return Answer(f"{DONE[change]}.{later}")


def seen_as(episode: Episode, form: Form) -> Seen:
    """Raises InputError if the alarm is no longer what the person decided on."""
    seen = Seen(form.seen or episode.severity, episode.state.since)
    if changed := episode.state.changed_since(seen):
        raise InputError(f"nothing was done: {changed}")
    return seen


def _check(change: str, episode: Episode, form: Form) -> None:
    if change == "note" and not form.note.strip():
        raise InputError("the note is empty")
    if change in ("acknowledge", "shelve"):
        seen_as(episode, form)
    if change == "acknowledge" and form.outcome and episode.ended is None:
        raise InputError("the alarm is still active; say what was found once it has ended")
    if change in ("shelve", "unshelve") and not episode.latest:
        raise InputError("nothing was done: the alarm that you saw has ended and come again")
    if change == "unshelve" and not episode.shelved:
        raise InputError("the alarm is no longer shelved")


def _deed(change: str, episode: Episode, form: Form) -> Deed | None:
    """What the gateway must be told. It keeps nothing of an ended alarm but its shelving."""
    if episode.epoch == OWN_EPOCH or change == "note":
        return None
    if change == "unshelve":
        return Shelve(episode.alarm, 0)
    if change == "shelve":
        return Shelve(episode.alarm, 3600 * form.hours, seen_as(episode, form))
    return Acknowledge(episode.alarm, seen_as(episode, form)) if episode.ended is None else None


def _keep_for_gateway(db: sqlite3.Connection, entry: Entry, deed: Deed) -> None:
    record = OrderRecord(
        id=str(entry.order),
        kind=kind_of(deed),
        fate="waiting",
        by=str(entry.who),
        note=entry.text,
        message="The gateway has not been told yet.",
    )
    device, machine, _ = entry.key
    orders.save(db, orders.Order(device, machine, entry.time, record, orders.Unsent(deed)))
