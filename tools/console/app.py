"""The web application: its routes, and the handlers that change something."""

import secrets
import sqlite3
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from mimetypes import guess_type
from typing import TypeVar

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from gearwarden.models.bundle.file import MAX_BUNDLE_BYTES
from gearwarden.models.errors import InputError
from gearwarden.tools.charts.page import ASSETS
from gearwarden.tools.console import (
    alarm_acts,
    chart_routes,
    limits,
    list_exports,
    lists,
    metrics,
    pages,
)
from gearwarden.tools.console.actions import Actions
from gearwarden.tools.console.dispatcher import Dispatcher
from gearwarden.tools.console.forms import Answer, Form
from gearwarden.tools.console.guard import SESSION_COOKIE, Guard, attempt_source
from gearwarden.tools.console.rendering import render
from gearwarden.tools.console.service import Console
from gearwarden.tools.console.users import LOCKOUT_SECONDS, TooManyAttempts, Users
from gearwarden.tools.console.web import actions_of, body_of, console_of, episode_of, machine_of

MAX_FORM_BYTES = 50_000
_OWN_ASSETS = files("gearwarden.tools.console") / "assets"
STATIC = {
    "style.css": ASSETS / "style.css",
    **{name: _OWN_ASSETS / name for name in ("console.css", "console.js", "icon.svg")},
    **{name: _OWN_ASSETS / name for name in ("figures.css", "figures.js")},
}

T = TypeVar("T")


class LoginForm(msgspec.Struct):
    name: str
    password: str


def make_app(
    console: Console, users: Users, key: Ed25519PrivateKey | None, loopback: bool
) -> ASGIApp:
    app = Starlette(
        routes=[
            Route("/", lists.fleet),
            Route("/machine", pages.machine),
            *chart_routes.ROUTES,
            Route("/machine/{action}", _act_on_machine, methods=["POST"]),
            Route("/alarms", lists.alarms),
            Route("/alarms.csv", list_exports.alarms),
            Route("/alarms/{number:int}", pages.alarm),
            Route("/alarms/{number:int}/{action}", _act_on_alarm, methods=["POST"]),
            Route("/activity", lists.activity),
            Route("/activity.csv", list_exports.activity),
            Route("/limits", limits.limits),
            Route("/limits", _change_limits, methods=["POST"]),
            Route("/metrics", _metrics),
            Route("/login", _login, methods=["GET", "POST"]),
            Route("/logout", _logout, methods=["POST"]),
            Route("/static/{edition}/{name}", _static),
        ],
        exception_handlers={InputError: _refused},
    )
    app.state.console, app.state.users = console, users
    dispatcher = Dispatcher(console, key)
    app.state.actions = Actions(console, dispatcher)
    app.state.alarm_acts = alarm_acts.AlarmActs(console, dispatcher)
    app.state.edition = secrets.token_hex(4)  # browsers keep the scripts until a restart
    return Guard(app, users, loopback)


async def _act_on_alarm(request: Request) -> Response:
    change, form = request.path_params["action"], await _form(request, Form)
    given = (await run_in_threadpool(episode_of, request), request.state.user, form)
    if change == "accept":
        return await _answer(partial(actions_of(request).accept, *given))
    if change not in alarm_acts.DONE:
        raise HTTPException(404)
    return await _answer(partial(request.app.state.alarm_acts.act, change, *given))


async def _act_on_machine(request: Request) -> Response:
    actions, given = actions_of(request), (machine_of(request), request.state.user)
    name = request.path_params["action"]
    if name == "push":  # the body is the model, so the form travels in the query
        form = _decoded(request.query_params.get("form", "").encode(), Form)
        bundle = await body_of(request, MAX_BUNDLE_BYTES)
        return await _answer(partial(actions.push, *given, form, bundle))
    acts = {
        "capture": actions.capture,
        "rollback": actions.rollback,
        "rebaseline": actions.rebaseline,
        "withdraw": actions.withdraw,
        "retire": actions.retire,
    }
    if name not in acts:
        raise HTTPException(404)
    return await _answer(partial(acts[name], *given, await _form(request, Form)))


async def _change_limits(request: Request) -> Response:
    given = (request.state.user, await _form(request, limits.LimitForm))
    change = partial(limits.change_limits, console_of(request), actions_of(request), *given)
    return await _answer(change)


async def _answer(act: Callable[[], Answer]) -> Response:
    try:
        return PlainTextResponse(*await run_in_threadpool(act))
    except sqlite3.Error as error:
        return PlainTextResponse(f"It could not be saved: {error}. Try again.", 503)


async def _login(request: Request) -> Response:
    if request.method != "POST":
        return HTMLResponse(
            render("login.html", request, nobody=not request.app.state.users.names())
        )
    users: Users = request.app.state.users
    form = await _form(request, LoginForm)
    try:
        known = await run_in_threadpool(
            users.verify, form.name, form.password, attempt_source(request)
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
    return _decoded(await body_of(request, MAX_FORM_BYTES), shape)


def _decoded(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body or b"{}", type=shape, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the form is not valid: {error}") from error


def _refused(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400)
