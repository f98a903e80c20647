"""The alarm and activity lists as CSV."""

from collections.abc import Iterator
from itertools import chain

from starlette.requests import Request
from starlette.responses import Response

from gearwarden.models.events import iso_time
from gearwarden.tools.console import alarm_history
from gearwarden.tools.console.exports import Cells, csv_response
from gearwarden.tools.console.pages import alarm_filter
from gearwarden.tools.console.web import console_of


def alarms(request: Request) -> Response:
    _, clause, values = alarm_filter(request)
    with console_of(request).database.read() as db:
        found = alarm_history.episodes(db, f"{clause} ORDER BY started", values)
    fields = (
        "device",
        "machine",
        "alarm",
        "kind",
        "severity",
        "standing",
        "acknowledged_by",
        "message",
    )
    rows = (
        [iso_time(e.started), e.ended and iso_time(e.ended), *(getattr(e, f) for f in fields)]
        for e in found
    )
    return csv_response("alarms", chain([("raised", "cleared", *fields)], rows))


def activity(request: Request) -> Response:
    def rows() -> Iterator[Cells]:
        yield "time", "who", "action", "device", "machine", "alarm", "note"
        with console_of(request).database.read() as db:
            for entry in alarm_history.entries(db, "who IS NOT NULL ORDER BY time"):
                yield iso_time(entry.time), entry.who, entry.change, *entry.key, entry.text

    return csv_response("activity", rows())
