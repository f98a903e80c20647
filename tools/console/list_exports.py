"""The alarm and activity lists as CSV."""

from collections.abc import Iterator
from datetime import UTC, datetime

from starlette.requests import Request
from starlette.responses import Response

from gearwarden.tools.console import alarm_history, orders
from gearwarden.tools.console.exports import Cells, TimeHeading, csv_response
from gearwarden.tools.console.lists import activity_filter, alarm_filter
from gearwarden.tools.console.machine_charts import zone_of
from gearwarden.tools.console.web import console_of

_FIELDS = (
    "device",
    "machine",
    "alarm",
    "kind",
    "severity",
    "standing",
    "acknowledged_by",
    "message",
)


def alarms(request: Request) -> Response:
    clause, values = alarm_filter(request)

    def rows() -> Iterator[Cells]:
        yield (
            TimeHeading("raised"),
            TimeHeading("cleared"),
            *_FIELDS,
            "shelved_by",
            "ending",
            "ended_by",
            "outcome",
            "notes",
        )
        with console_of(request).database.read() as db:
            found = alarm_history.episodes(db, f"{clause} ORDER BY started", values)
        for e in found:
            yield (
                *(_moment(e.started), _moment(e.ended)),
                *(getattr(e, name) for name in _FIELDS),
                *(e.shelved_by, e.ending, e.state.ended_by, e.outcome),
                "\n".join(f"{note.who}: {note.text}" for note in e.notes),
            )

    return csv_response("alarms", rows(), zone_of(request))


def activity(request: Request) -> Response:
    clause, values = activity_filter(request)

    def rows() -> Iterator[Cells]:
        yield (
            TimeHeading("time"),
            "who",
            "action",
            "device",
            "machine",
            "alarm",
            "note",
            "fate",
            "answer",
        )
        with console_of(request).database.read() as db:
            for entry in alarm_history.entries(db, f"{clause} ORDER BY time", values):
                record = orders.fates(db, [entry]).get(entry.id)
                fate = (record.fate, record.message) if record else (None, None)
                yield _moment(entry.time), entry.who, entry.change, *entry.key, entry.text, *fate

    return csv_response("activity", rows(), zone_of(request))


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
