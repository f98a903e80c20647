"""The checks that every request passes: who is asking, and from which site."""

import base64
import getpass
from urllib.parse import urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gearwarden.agent.protocol.mqtt import is_loopback
from gearwarden.tools.console.users import TooManyAttempts, Users

SESSION_COOKIE = "gearwarden_session"
# A page on another site cannot add a header of its own without a permission that we never give.
OWN_PAGE_HEADER = "x-gearwarden"
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")
RESPONSE_HEADERS = {
    # Charts set styles on their elements, and draw the waterfall as an image.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline';"
    " img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, users: Users, loopback: bool) -> None:
        self._app, self._users, self._loopback = app, users, loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in RESPONSE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = await self._refusal(Request(scope))
        await (refusal or self._app)(scope, receive, send_guarded)

    async def _refusal(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        if request.method not in ("GET", "HEAD") and not _from_own_page(request):
            return PlainTextResponse("Only the console's own pages may do this.", 403)
        request.state.login = not self._loopback or self._users.in_use()
        if not request.state.login:
            # Any other name is a site that points its own name here, or a proxy that lets
            # the network in.
            if not _names_loopback(headers.get("host", "")) or any(map(headers.get, PROXY_HEADERS)):
                return PlainTextResponse(
                    "With no login this console answers only at a loopback address."
                    " Add a user with: gearwarden console --add-user NAME",
                    403,
                )
            request.state.user = getpass.getuser()
            return None
        request.state.user = self._users.session_user(request.cookies.get(SESSION_COOKIE, ""))
        if request.state.user or path == "/login" or path.startswith("/static/"):
            return None
        if path == "/metrics":
            return await self._basic_refusal(request)
        if request.method != "GET" or OWN_PAGE_HEADER in headers:
            return PlainTextResponse("Log in first.", 401)
        wanted = f"{path}?{request.scope['query_string'].decode('latin-1')}".rstrip("?")
        return RedirectResponse(f"/login?{urlencode({'next': wanted})}", 303)

    async def _basic_refusal(self, request: Request) -> Response | None:
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        try:
            name, _, password = base64.b64decode(encoded).decode().partition(":")
            if scheme.lower() == "basic" and await run_in_threadpool(
                self._users.verify, name, password, attempt_source(request)
            ):
                return None
        except (ValueError, TooManyAttempts):
            pass
        return PlainTextResponse(
            "Log in first.", 401, {"WWW-Authenticate": 'Basic realm="metrics"'}
        )


def attempt_source(request: Request) -> str:
    """Counted apart for each path, so that a scraper's stale password locks no person out."""
    return f"{request.client.host if request.client else ''} {request.scope['path']}"


def _from_own_page(request: Request) -> bool:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        same = site == "same-origin"
    else:
        origin = headers.get("origin")
        same = origin is None or origin.partition("://")[2] == headers.get("host")
    return same and OWN_PAGE_HEADER in headers


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
