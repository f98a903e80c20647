"""`gearwarden notify`: send a test message by every notification route."""

import argparse
import socket
from pathlib import Path
from typing import TYPE_CHECKING

from gearwarden.models.errors import InputError

if TYPE_CHECKING:
    from gearwarden.agent.notify.settings import NotifySettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="the console's --notify file, or an agent file"
    )
    parser.add_argument("routes", nargs="*", metavar="ROUTE", help="only the routes of these names")


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.notify.destination import NotDelivered
    from gearwarden.agent.notify.people import open_routes
    from gearwarden.agent.notify.wording import Letter

    settings = _settings(args.file)
    names = [route.name for route in settings.routes]
    if unknown := [name for name in args.routes if name not in names]:
        raise InputError(f"{args.file}: no route is called {unknown[0]!r}; it has {names}")
    failed = False
    for people in open_routes(settings):
        route = people.route
        if args.routes and route.name not in args.routes:
            continue
        severities = "dangers" if route.severity == "danger" else "warnings and dangers"
        machines = "every machine" if route.machines == ("*",) else ", ".join(route.machines)
        body = (
            f"This is a test from {socket.gethostname()}. Nothing is wrong.\n"
            f"The route {route.name} will bring you the {severities} of {machines}.\n"
            f"{settings.link or ''}"
        )
        try:
            people.deliver(Letter("Test from gearwarden", body.strip(), "info"))
            print(f"{people.name}: sent", flush=True)
        except NotDelivered as error:
            print(f"{people.name}: FAILED: {error}", flush=True)
            failed = True
    return int(failed)


def _settings(path: Path) -> "NotifySettings":
    from gearwarden.agent.notify.settings import NotifySettings, load_notify
    from gearwarden.models.toml_file import convert_table, parse_toml, read_settings_text

    table = parse_toml(read_settings_text(path), str(path))
    if "device" not in table:
        return load_notify(path)
    if not isinstance(notify := table.get("notify"), dict):
        raise InputError(f"{path}: there is no [[notify.route]] in this agent file")
    return convert_table(notify, NotifySettings, f"{path}: notify").located(path.absolute().parent)
