"""`gearwarden console`: serve the fleet's web console."""

import argparse
import gc
import getpass
import os
import signal
import sys
import threading
from pathlib import Path

from gearwarden.models.errors import InputError
from gearwarden.tools.remote.options import add_broker_arguments, add_key_argument, broker_settings

DEFAULT_PORT = 8470


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        default=state / "gearwarden" / "console",
        help="holds the history and the users (default: %(default)s)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_argument(parser)
    parser.add_argument("--host", default="127.0.0.1", help="anything but loopback needs a user")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="(default: %(default)s)")
    parser.add_argument("--keep-days", type=float, default=400, metavar="N", help="(default: 400)")
    parser.add_argument("--keep-gb", type=float, default=10, metavar="N", help="(default: 10)")
    add_key_argument(parser)
    parser.add_argument(
        "--notify",
        type=Path,
        metavar="FILE",
        default=os.environ.get("GEARWARDEN_NOTIFY") or None,
        help="who is sent e-mail, push or chat messages (default: GEARWARDEN_NOTIFY)",
    )
    parser.add_argument(
        "--webhook",
        metavar="URL",
        default=os.environ.get("GEARWARDEN_WEBHOOK"),
        help="post each warning, danger and clear here (default: GEARWARDEN_WEBHOOK)",
    )
    parser.add_argument("--webhook-token-file", type=Path, metavar="FILE", help="a bearer token")
    login = parser.add_argument_group("login")
    login.add_argument("--add-user", metavar="NAME", help="set a user's password, and exit")
    login.add_argument("--remove-user", metavar="NAME", help="remove a user, and exit")
    login.add_argument("--tls-cert", type=Path, metavar="FILE", help="serve HTTPS with this")
    login.add_argument("--tls-key", type=Path, metavar="FILE", help="its private key")
    login.add_argument(
        "--allow-unencrypted-login",
        action="store_true",
        help="serve beyond loopback without TLS, on a network that you trust",
    )
    add_broker_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.protocol.mqtt import is_loopback
    from gearwarden.tools.console.users import Users

    users = Users(args.data)
    if args.remove_user:
        users.remove(args.remove_user)
        print(f"Removed {args.remove_user}.")
        if not users.names():
            print(f"Nobody can log in now. Add a user; or, for no login, delete {users.path}")
            print("and start the console again.")
        return 0
    if args.add_user:
        users.add(args.add_user, _new_password())
        print(f"{args.add_user} can now log in.")
        return 0
    loopback = is_loopback(args.host)
    _check(args, loopback, bool(users.names()))

    from gearwarden.agent.notify.settings import load_notify
    from gearwarden.agent.notify.webhook import Webhook
    from gearwarden.tools.console.app import make_app
    from gearwarden.tools.console.database import Retention
    from gearwarden.tools.console.server import serving
    from gearwarden.tools.console.service import Console
    from gearwarden.tools.remote.keys import load_private_key

    token = (
        args.webhook_token_file
        and args.webhook_token_file.read_text("utf-8-sig", "replace").strip()
    )
    webhook = Webhook(args.webhook, token) if args.webhook else None
    notify = load_notify(args.notify) if args.notify else None
    key = load_private_key(args.key) if args.key else None
    retention = Retention(args.keep_days, 1000 * args.keep_gb)
    # Each SQLite call gives up Python's lock, and by default waits 5 ms to get it back.
    sys.setswitchinterval(0.0005)
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with Console(args.data, broker_settings(args), retention, webhook, notify) as console:
        app = make_app(console, users, key, loopback)
        gc.freeze()  # or reading a year of trends has the collector go through every library
        with serving(app, args.host, args.port, args.tls_cert, args.tls_key) as address:
            print(f"The console is at {address}", flush=True)
            while not stopping.wait(0.5):
                pass
    return 0


def _check(args: argparse.Namespace, loopback: bool, has_users: bool) -> None:
    if not (args.keep_days >= 1 and args.keep_gb >= 0.01):
        raise InputError("--keep-days must be at least 1, and --keep-gb at least 0.01")
    if args.tls_key and not args.tls_cert:
        raise InputError("--tls-key needs --tls-cert")
    if not (loopback or has_users):
        raise InputError(
            f"listening on {args.host} needs a login; first run: "
            f"gearwarden console --data {args.data} --add-user NAME"
        )
    if not (loopback or args.tls_cert or args.allow_unencrypted_login):
        raise InputError(
            "passwords would cross the network unencrypted; give --tls-cert and --tls-key, or "
            "--allow-unencrypted-login on a network that you trust"
        )


def _new_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    password = getpass.getpass("Password: ")
    if getpass.getpass("Again: ") != password:
        raise InputError("the two passwords differ")
    return password
