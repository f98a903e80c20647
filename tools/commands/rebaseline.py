"""`gearwarden rebaseline`: have a device learn a repaired machine afresh."""

import argparse

from gearwarden.tools.remote.options import add_order_arguments, add_target_arguments, open_remote


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.add_argument(
        "--hours", type=float, help="running time to learn from (default: its baseline_hours)"
    )
    add_order_arguments(parser)
    parser.epilog = (
        "Until it has learned, the device checks only sensors and absolute limits. "
        "`gearwarden rollback` brings the old model back."
    )


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.commands import Rebaseline

    with open_remote(args) as remote:
        print(remote.command(args.device, args.machine, Rebaseline(args.hours)).message)
    return 0
