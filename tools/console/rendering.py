"""What every page shares. Each is plain HTML, which the browser fetches again as it changes."""

import sqlite3
import time
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.tools.charts import wording
from gearwarden.tools.console import words
from gearwarden.tools.console.alarm_history import OPEN
from gearwarden.tools.console.fleet import BASELINE_ALARM, CONDITIONS
from gearwarden.tools.console.web import console_of, whole_number

PAGE_ROWS = 100
REVISION_HEADER = "x-revision"

View = Callable[[Request, sqlite3.Connection], dict[str, Any]]


def page(template: str) -> Callable[[View], Callable[[Request], Response]]:
    def decorate(view: View) -> Callable[[Request], Response]:
        @wraps(view)
        def handle(request: Request) -> Response:
            console = console_of(request)
            # Silence and shelving change with time alone, and new trends can wait as long.
            revision = f"{console.revision}-{time.time() // 2:.0f}"
            if request.headers.get(REVISION_HEADER) == revision:
                return Response(status_code=204)
            with console.database.read() as db:
                html = render(template, request, **_frame(request, db), **view(request, db))
            return HTMLResponse(html, headers={REVISION_HEADER: revision})

        return handle

    return decorate


def render(template: str, request: Request, **values: Any) -> str:
    def here(**changes: Any) -> str:
        query = {**request.query_params, "page": "", **changes}
        return "?" + urlencode({name: value for name, value in query.items() if value})

    given = {"here": here, "query": request.query_params, "edition": request.app.state.edition}
    return _templates().get_template(template).render(given | values)


class Paging(NamedTuple):
    number: int  # from 0
    total: int  # of rows

    @classmethod
    def of(cls, request: Request, total: int) -> "Paging":
        """A list that has shrunk shows its last page, never an empty one."""
        return cls(min(whole_number(request, "page"), max(total - 1, 0) // PAGE_ROWS), total)

    @property
    def first(self) -> int:
        return self.number * PAGE_ROWS

    @property
    def last(self) -> int:
        return min(self.first + PAGE_ROWS, self.total)

    @property
    def limit(self) -> str:
        return f"LIMIT {PAGE_ROWS} OFFSET {self.first}"


def _frame(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    console = console_of(request)
    problems = {
        "The console cannot hear the broker, so nothing here is current": console.broker_problem,
        "The history cannot be written, so nothing here is current": console.storage_problem,
    }
    for destination in console.destinations:
        name = "The webhook" if destination is console.webhook else f"The route {destination.name}"
        problems[f"{name} is failing and will be tried again"] = destination.problem
    count, waiting = db.execute(
        f"SELECT count(*), total(waiting) FROM episodes WHERE {OPEN}"
    ).fetchone()
    return {
        "problems": [f"{what}: {cause.rstrip('.')}." for what, cause in problems.items() if cause],
        "open_alarms": count,
        "unacknowledged": int(waiting),
        "user": request.state.user,
        "login": request.state.login,
        "now": time.time(),
    }


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("gearwarden.tools.console", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        f.__name__: f for f in (wording.duration, wording.outlook, wording.score_name)
    }
    environment.globals |= {
        "CONDITIONS": CONDITIONS,
        "DEEDS": words.DEEDS,
        "ENDINGS": words.ENDINGS,
        "OUTCOMES": words.OUTCOMES,
        "limits_in_words": words.limits_in_words,
        "GATEWAY": GATEWAY,
        "BASELINE_ALARM": BASELINE_ALARM,
        "target": lambda device, machine, **more: urlencode(
            {"device": device, "machine": machine, **more}
        ),
    }
    return environment
