"""Downloads: CSV for spreadsheets, and the waveforms that the console holds."""

import csv
import io
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from gearwarden.models.events import iso_time
from gearwarden.models.spreadsheet import as_text
from gearwarden.tools.console import measurements
from gearwarden.tools.console.machine_charts import range_start
from gearwarden.tools.console.web import console_of, machine_of

Cells = Sequence[object]


def trends(request: Request) -> Response:
    machine = machine_of(request)

    def rows() -> Iterator[Cells]:
        with console_of(request).database.read() as db:
            db.execute("BEGIN")  # both queries must see the same trends
            span = (machine.id, range_start(request, db, machine))
            source = "FROM trends WHERE machine = ? AND time >= ?"
            used = db.execute(f"SELECT DISTINCT layout {source}", span).fetchall()
            layouts = {layout: measurements.layout_names(db, layout) for (layout,) in used}
            names = list(dict.fromkeys(chain.from_iterable(layouts.values())))
            yield "time", "state", "model", *names
            query = f"SELECT time, band, model, layout, numbers {source} ORDER BY time"
            for time, band, model, layout, packed in db.execute(query, span):
                pairs = zip(layouts[layout], array("f", packed), strict=True)
                numbers = {name: float(f"{x:.7g}") for name, x in pairs if math.isfinite(x)}
                yield iso_time(time), band, model, *map(numbers.get, names)

    return csv_response(f"{machine.name}-trends", rows())


def capture(request: Request) -> Response:
    machine, name = machine_of(request), request.query_params.get("capture", "")
    with console_of(request).database.read() as db:
        data = measurements.read_capture(db, machine.id, name)
    if data is None:
        raise HTTPException(404, "The console has not fetched that waveform yet.")
    return Response(data, 200, _attachment(f"{machine.name}-{name}"), "application/octet-stream")


def csv_response(name: str, rows: Iterable[Cells]) -> Response:
    def chunks() -> Iterator[str]:
        yield "\N{BYTE ORDER MARK}"  # or Excel reads it in a local code page
        remaining = iter(rows)
        while batch := list(islice(remaining, 1000)):
            text = io.StringIO()
            # Quoted, so that a spreadsheet which splits at semicolons finds no cell inside a text.
            csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
                [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in batch
            )
            yield text.getvalue()

    return StreamingResponse(chunks(), 200, _attachment(f"{name}.csv"), "text/csv")


def _attachment(name: str) -> dict[str, str]:
    plain = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-120:]
    if not plain.endswith((".csv", ".wav")):
        plain += ".bin"
    return {"Content-Disposition": f'attachment; filename="{plain}"'}
