"""The web application: its routes, and the handlers that change something."""

import secrets
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from mimetypes import guess_type
from typing import Annotated, TypeVar

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Meta
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from gearwarden.agent.protocol.commands import MAX_SHELF_SECONDS, Text
from gearwarden.models.bundle.file import MAX_BUNDLE_BYTES
from gearwarden.models.errors import InputError
from gearwarden.tools.charts.figure import plotly_script
from gearwarden.tools.charts.page import ASSETS
from gearwarden.tools.console import chart_routes, list_exports, metrics, pages
from gearwarden.tools.console.actions import Actions
from gearwarden.tools.console.guard import SESSION_COOKIE, Guard, client_address
from gearwarden.tools.console.service import Console
from gearwarden.tools.console.users import LOCKOUT_SECONDS, TooManyAttempts, Users
from gearwarden.tools.console.web import actions_of, body_of, console_of, episode_of, machine_of

MAX_FORM_BYTES = 20_000
_OWN_ASSETS = files("gearwarden.tools.console") / "assets"
STATIC = {
    "plotly.js": plotly_script(),
    **{name: ASSETS / name for name in ("style.css", "charts.js")},
    **{name: _OWN_ASSETS / name for name in ("console.css", "console.js", "icon.svg")},
    **{name: _OWN_ASSETS / name for name in ("figures.css", "figures.js")},
}

T = TypeVar("T")


class ActionForm(msgspec.Struct):
    note: Text = ""
    hours: Annotated[float, Meta(gt=0, le=MAX_SHELF_SECONDS / 3600)] = 8.0


class LoginForm(msgspec.Struct):
    name: str
    password: str


def make_app(
    console: Console, users: Users, key: Ed25519PrivateKey | None, loopback: bool
) -> ASGIApp:
    app = Starlette(
        routes=[
            Route("/", pages.fleet),
            Route("/machine", pages.machine),
            *chart_routes.ROUTES,
            Route("/machine/{action}", _act_on_machine, methods=["POST"]),
            Route("/alarms", pages.alarms),
            Route("/alarms.csv", list_exports.alarms),
            Route("/alarms/{number:int}", pages.alarm),
            Route("/alarms/{number:int}/{action}", _act_on_alarm, methods=["POST"]),
            Route("/activity", pages.activity),
            Route("/activity.csv", list_exports.activity),
            Route("/metrics", _metrics),
            Route("/login", _login, methods=["GET", "POST"]),
            Route("/logout", _logout, methods=["POST"]),
            Route("/static/{edition}/{name}", _static),
        ],
        exception_handlers={InputError: _refused},
    )
    app.state.console, app.state.users = console, users
    app.state.actions = Actions(console, key)
    app.state.edition = secrets.token_hex(4)  # browsers keep the scripts until a restart
    return Guard(app, users, loopback)


async def _act_on_alarm(request: Request) -> Response:
    actions, form = actions_of(request), await _form(request, ActionForm)
    given = (await run_in_threadpool(episode_of, request), request.state.user, form.note)
    return await _act(
        request,
        acknowledge=partial(actions.acknowledge, *given),
        shelve=partial(actions.shelve, *given, form.hours * 3600),
        unshelve=partial(actions.shelve, *given, 0),
        note=partial(actions.note, *given),
    )


async def _act_on_machine(request: Request) -> Response:
    actions, given = actions_of(request), (machine_of(request), request.state.user)
    if request.path_params["action"] == "push":
        bundle = await body_of(request, MAX_BUNDLE_BYTES)
        return await _act(request, push=partial(actions.push, *given, bundle))
    note = (await _form(request, ActionForm)).note
    return await _act(
        request,
        capture=partial(actions.capture, *given),
        rollback=partial(actions.rollback, *given, note),
        rebaseline=partial(actions.rebaseline, *given, note),
        retire=partial(actions.retire, *given, note),
    )


async def _act(request: Request, **choices: Callable[[], str]) -> Response:
    if request.path_params["action"] not in choices:
        raise HTTPException(404)
    return PlainTextResponse(await run_in_threadpool(choices[request.path_params["action"]]))


async def _login(request: Request) -> Response:
    if request.method != "POST":
        return HTMLResponse(pages.render("login.html", request))
    users: Users = request.app.state.users
    form = await _form(request, LoginForm)
    try:
        known = await run_in_threadpool(
            users.verify, form.name, form.password, client_address(request)
        )
    except TooManyAttempts:
        raise HTTPException(429, f"Too many attempts. Wait {LOCKOUT_SECONDS} seconds.") from None
    if not known:
        raise HTTPException(403, "Wrong name or password.")
    response = PlainTextResponse("Logged in.")
    token = await run_in_threadpool(users.open_session, form.name)
    response.set_cookie(SESSION_COOKIE, token, httponly=True, secure=request.url.scheme == "https")
    return response


def _logout(request: Request) -> Response:
    request.app.state.users.close_session(request.cookies.get(SESSION_COOKIE, ""))
    return PlainTextResponse("Logged out.")


def _metrics(request: Request) -> Response:
    return Response(metrics.exposition(console_of(request)), media_type=CONTENT_TYPE_LATEST)


def _static(request: Request) -> Response:
    if (name := request.path_params["name"]) not in STATIC:
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    # In one piece: sent in many, it would wait its turn for each while a year of trends is read.
    return Response(STATIC[name].read_bytes(), 200, headers, guess_type(name)[0])


async def _form(request: Request, shape: type[T]) -> T:
    try:
        body = await body_of(request, MAX_FORM_BYTES)
        return msgspec.json.decode(body or b"{}", type=shape, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the form is not valid: {error}") from error


def _refused(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400)
