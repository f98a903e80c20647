"""`gearwarden acknowledge`: say that someone has taken an alarm in hand."""

import argparse

from gearwarden.tools.remote.options import add_order_arguments, add_target_arguments, open_remote


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.add_argument("alarm", metavar="ALARM", nargs="?", help="default: every active alarm")
    parser.add_argument("--note", default="", help="kept with the event")
    add_order_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.protocol.commands import Acknowledge

    with open_remote(args) as remote:
        reply = remote.command(args.device, args.machine, Acknowledge(args.alarm), note=args.note)
    print(reply.message)
    return 0
