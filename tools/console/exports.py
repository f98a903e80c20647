"""Downloads: CSV for spreadsheets, the fleet's summary, and waveforms."""

import csv
import io
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import chain, islice
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse

from gearwarden.models.spreadsheet import as_text
from gearwarden.tools.charts.page import PeriodForm
from gearwarden.tools.charts.quantities import Trended, trended_values
from gearwarden.tools.console import measurements
from gearwarden.tools.console.machine_charts import chosen_period, definition_of, zone_of
from gearwarden.tools.console.measurements import Column
from gearwarden.tools.console.summary_page import Period, summary_page
from gearwarden.tools.console.web import console_of, machine_of

Cells = Sequence[object]


class TimeHeading(str):
    """Of a column of datetimes. The time zone is written after it."""


class _Bare(float):
    """Written without quotes, as numbers are. A spreadsheet may keep whatever is quoted as text."""

    text: str

    def __new__(cls, text: str) -> "_Bare":
        made = super().__new__(cls)
        made.text = text
        return made

    def __repr__(self) -> str:
        return self.text


def trends(request: Request) -> Response:
    """Every stored trend of the period in view, unthinned."""
    machine, zone = machine_of(request), zone_of(request)
    values = trended_values(definition_of(machine))
    with console_of(request).database.read() as db:
        span = (machine.id, *chosen_period(request, db, machine))

    def rows() -> Iterator[Cells]:
        with console_of(request).database.read() as db:
            db.execute("BEGIN")  # both queries must see the same trends
            source = "FROM trends WHERE machine = ? AND time BETWEEN ? AND ?"
            used = db.execute(f"SELECT DISTINCT layout {source}", span).fetchall()
            layouts = {layout: measurements.layout_columns(db, layout) for (layout,) in used}
            columns = _grouped(list(chain.from_iterable(layouts.values())))
            headings = (_heading(column, values) for column in columns)
            yield TimeHeading("time"), "state", "model", *headings
            query = f"SELECT time, band, model, layout, numbers {source} ORDER BY time"
            for time, state, model, layout, packed in db.execute(query, span):
                pairs = zip(layouts[layout], array("f", packed), strict=True)
                numbers = {column: float(f"{x:.7g}") for column, x in pairs if math.isfinite(x)}
                yield datetime.fromtimestamp(time, UTC), state, model, *map(numbers.get, columns)

    start = datetime.fromtimestamp(span[1], zone)
    end = datetime.fromtimestamp(span[2], zone)
    name = f"{machine.device}-{machine.name}-trends-{start:%Y%m%d-%H%M}-to-{end:%Y%m%d-%H%M}.csv"
    return _csv(name, rows(), zone)


def summary(request: Request) -> Response:
    """The manager's page, to look at or to save."""
    query, console = request.query_params, console_of(request)
    period = Period.from_text(query.get("from"), query.get("to"), zone_of(request))
    saving = "save" in query
    controls = [] if saving else [PeriodForm(period.first, period.last, str(period.zone))]
    with console.database.read() as db:
        page = summary_page(db, console.rows(), period, controls)
    headers = _attachment(f"fleet-{period.first}-to-{period.last}.html") if saving else None
    return HTMLResponse(page, headers=headers)


def capture(request: Request) -> Response:
    machine, name = machine_of(request), request.query_params.get("capture", "")
    with console_of(request).database.read() as db:
        data = measurements.read_capture(db, machine.id, name)
    if data is None:
        raise HTTPException(404, "The console has not fetched that waveform yet.")
    if not name.endswith((".csv", ".wav")):  # the name is a device's, and could be a program's
        name += ".bin"
    return Response(data, 200, _attachment(f"{machine.name}-{name}"), "application/octet-stream")


def csv_response(name: str, rows: Iterable[Cells], zone: tzinfo = UTC) -> Response:
    """A file named for `name` and this moment. Times under a TimeHeading are in `zone`."""
    return _csv(f"{name}-{datetime.now(zone):%Y%m%d-%H%M%S}.csv", rows, zone)


def _csv(name: str, rows: Iterable[Cells], zone: tzinfo) -> Response:
    timed: set[int] = set()

    def cells(row: Cells) -> Iterator[object]:
        """Each time comes twice: LibreOffice reads only the form with a T, Excel only the other."""
        for i, value in enumerate(row):
            if isinstance(value, TimeHeading):
                timed.add(i)
                yield from (f"{value} ({zone})", f"{value} for Excel ({zone})")
            elif i not in timed:
                yield as_text(value) if isinstance(value, str) else value
            elif isinstance(value, datetime):
                local = value.astimezone(zone).replace(tzinfo=None)
                yield from (_Bare(local.isoformat(between, "seconds")) for between in "T ")
            else:
                yield from (None, None)

    def chunks() -> Iterator[str]:
        yield "\N{BYTE ORDER MARK}"  # or Excel reads it in a local code page
        remaining = iter(rows)
        while batch := list(islice(remaining, 1000)):
            text = io.StringIO()
            # Quoted, so that a spreadsheet which splits at semicolons finds no cell inside a text.
            writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerows(map(cells, batch))
            yield text.getvalue()

    return StreamingResponse(chunks(), 200, _attachment(name), "text/csv")


def _grouped(columns: list[Column]) -> list[Column]:
    """Each once, and a quantity's extremes beside its mean."""
    order = {quantity: i for i, quantity in enumerate(dict.fromkeys(q for q, _ in columns))}
    return sorted(dict.fromkeys(columns), key=lambda column: order[column.quantity])


def _heading(column: Column, values: Mapping[str, Trended]) -> str:
    (group, name), statistic = column
    unit = values[name].unit if group == "value" and name in values else ""
    if group == "score":
        name, unit = f"score:{name}", "dB" if name == "rise" else ""
    heading = name if statistic == "mean" else f"{name} {statistic}"
    return f"{heading} [{unit}]" if unit else heading


def _attachment(name: str) -> dict[str, str]:
    """Browsers take the second name, which keeps the letters of any language."""
    name = re.sub(r"[^\w.-]+", "_", name)[-120:]
    plain = re.sub(r"[^ -~]", "_", name)
    names = f"filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"
    return {"Content-Disposition": f"attachment; {names}"}
