"""`gearwarden shelve`: set a known alarm aside for a while."""

import argparse

from gearwarden.models.errors import InputError
from gearwarden.tools.remote import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target_arguments(parser)
    parser.add_argument("alarm", metavar="ALARM")
    parser.add_argument(
        "--hours", type=float, default=8.0, help="default: 8; at most 720; 0 ends the shelving"
    )
    options.add_seen_argument(parser)
    options.add_order_arguments(parser, note=True)


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.protocol.commands import MAX_SHELF_SECONDS, Shelve

    if not 0 <= args.hours * 3600 <= MAX_SHELF_SECONDS:
        raise InputError(f"--hours must be from 0 to {MAX_SHELF_SECONDS // 3600}")
    action = Shelve(args.alarm, args.hours * 3600, options.seen(args))
    with options.open_remote(args) as remote:
        print(remote.command(args.device, args.machine, action, note=args.note).message)
    return 0
