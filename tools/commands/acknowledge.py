"""`gearwarden acknowledge`: say that someone has taken an alarm in hand."""

import argparse

from gearwarden.tools.remote import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target_arguments(parser)
    parser.add_argument("alarm", metavar="ALARM", nargs="?", help="default: every active alarm")
    options.add_seen_argument(parser)
    options.add_order_arguments(parser, note=True)


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.protocol.commands import Acknowledge

    action = Acknowledge(args.alarm, options.seen(args))
    with options.open_remote(args) as remote:
        reply = remote.command(args.device, args.machine, action, note=args.note)
    print(reply.message)
    return 0
