"""What the request handlers share: the console behind them, and reading a request."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

from gearwarden.tools.console import alarm_history
from gearwarden.tools.console.actions import Actions
from gearwarden.tools.console.alarm_history import Episode
from gearwarden.tools.console.fleet import Watched
from gearwarden.tools.console.service import Console


def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


def actions_of(request: Request) -> Actions:
    actions: Actions = request.app.state.actions
    return actions


def machine_of(request: Request) -> Watched:
    """Names travel in the query, where any character is safe."""
    query = request.query_params
    machine = console_of(request).fleet.find(query.get("device", ""), query.get("machine", ""))
    if machine is None:
        raise HTTPException(404, "There is no such machine.")
    return machine


def episode_of(request: Request) -> Episode:
    with console_of(request).database.read() as db:
        episode = alarm_history.episode_of(db, min(request.path_params["number"], 2**62))
    if episode is None:
        raise HTTPException(404, "There is no such alarm.")
    return episode


def whole_number(request: Request, name: str) -> int:
    text = request.query_params.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 12 else 0


async def body_of(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise HTTPException(413, f"That is larger than the limit of {limit:,} bytes.")
    return bytes(body)
