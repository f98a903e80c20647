"""What every page shares. Each is plain HTML, which the browser fetches again as it changes."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from functools import cache, wraps
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.tools.charts import wording
from gearwarden.tools.console import words
from gearwarden.tools.console.alarm_history import OPEN
from gearwarden.tools.console.fleet import BASELINE_ALARM, CONDITIONS
from gearwarden.tools.console.service import Console
from gearwarden.tools.console.web import console_of, whole_number

PAGE_ROWS = 100
REVISION_HEADER = "x-revision"
LOOK_SECONDS, REST_SECONDS, LONGEST_HOLD_SECONDS = 0.02, 0.3, 1.0

Handler = Callable[[Request], Awaitable[Response]]
View = Callable[[Request, sqlite3.Connection], dict[str, Any]]


def page(template: str) -> Callable[[View], Handler]:
    def decorate(view: View) -> Handler:
        def respond(request: Request) -> Response:
            console = console_of(request)
            revision = _revision(console)
            with console.database.read() as db:
                html = render(template, request, **_frame(request, db), **view(request, db))
            return HTMLResponse(html, headers={REVISION_HEADER: revision})

        @wraps(view)
        async def handle(request: Request) -> Response:
            shown = request.headers.get(REVISION_HEADER)
            if shown and not await _changes(console_of(request), shown):
                return Response(status_code=204)
            return await run_in_threadpool(respond, request)

        return handle

    return decorate


def _revision(console: Console) -> str:
    # Ages change with time alone, and new trends can wait as long.
    return f"{console.dangers} {console.revision} {time.time() // 2:.0f}"


async def _changes(console: Console, shown: str) -> bool:
    """Holds an open page's request until there is news. Only a danger cuts its rest short."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < LONGEST_HOLD_SECONDS:
        revision = _revision(console)
        danger = revision.partition(" ")[0] != shown.partition(" ")[0]
        if danger or (revision != shown and waited >= REST_SECONDS):
            return True
        await asyncio.sleep(LOOK_SECONDS)
    return False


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
