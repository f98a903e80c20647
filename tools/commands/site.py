"""`gearwarden site`: a server in one step."""

import argparse
import shlex
from pathlib import Path

REMEMBERED = ("port", "password_port", "console_port", "listen")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Options are remembered. Running it again never replaces a key."
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="holds the site's keys and settings")
    add(
        "--host",
        action="append",
        default=[],
        metavar="NAME",
        help="the server's name or address, as gateways and browsers reach it; may be repeated",
    )
    add("--port", type=int, help="the broker's, for certificates (default: 8883)")
    add("--password-port", type=int, metavar="PORT", help="the broker's other (default: 8884)")
    add("--console-port", type=int, metavar="PORT", help="(default: 8470)")
    add("--listen", metavar="ADDRESS", help="serve on this address only (default: on all)")
    add(
        "--revoke",
        action="append",
        default=[],
        metavar="DEVICE",
        help="shut out a lost gateway; its next kit gets a new key",
    )


def run(args: argparse.Namespace) -> int:
    from gearwarden.tools.provision.server import NOTIFY, write_server
    from gearwarden.tools.provision.site import ENVIRONMENT, make_site

    options = {name: value for name in REMEMBERED if (value := getattr(args, name)) is not None}
    site = make_site(args.folder, args.host, options, args.revoke)
    server = write_server(site)
    folder = shlex.quote(str(args.folder))
    print(f"{args.folder} holds the site's keys. Keep it private, and back it up.")
    print(f"  broker   {site.settings.broker_url}\n  console  {site.settings.console_url}")
    if not (args.folder / NOTIFY).exists():
        print(f"Nobody is told of alarms yet: write {args.folder / NOTIFY}, and run this again.")
    for name in args.revoke:
        print(f"{name} is shut out once the server is installed again.")
    print(f"Server:       copy {folder}/{server.name} to it, and run: sudo bash server/install.sh")
    print(f"Gateways:     gearwarden provision AGENT.toml --site {folder} -o kits")
    print(f"Workstation:  . {folder}/{ENVIRONMENT} && gearwarden status")
    return 0
