"""`gearwarden rebaseline`: have a device learn a repaired machine afresh."""

import argparse

from gearwarden.models.errors import InputError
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
    from gearwarden.agent.protocol.commands import MAX_BASELINE_HOURS, Rebaseline

    if args.hours is not None and not 0 < args.hours <= MAX_BASELINE_HOURS:
        raise InputError(f"--hours must be over 0 and at most {MAX_BASELINE_HOURS}")
    with open_remote(args) as remote:
        print(remote.command(args.device, args.machine, Rebaseline(args.hours)).message)
    return 0
