"""`gearwarden rebaseline`: have a device learn a repaired machine, or one sensor, afresh."""

import argparse

from gearwarden.models.errors import InputError
from gearwarden.tools.remote import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target_arguments(parser)
    parser.add_argument(
        "--hours", type=float, help="running time to learn from (default: its baseline_hours)"
    )
    parser.add_argument(
        "--channel",
        action="append",
        default=[],
        metavar="NAME",
        help="only this remounted or replaced sensor, while the others go on watching; repeatable",
    )
    options.add_yes_argument(parser, "even if that discards learning which is under way")
    options.add_order_arguments(parser, note=True)
    parser.epilog = (
        "Until it has learned, the device checks only sensors, limits and clear defects. "
        "`gearwarden rollback` brings the old model back."
    )


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.protocol.commands import MAX_BASELINE_HOURS, Rebaseline
    from gearwarden.tools.remote.confirming import order_with_warning

    if args.hours is not None and not 0 < args.hours <= MAX_BASELINE_HOURS:
        raise InputError(f"--hours must be over 0 and at most {MAX_BASELINE_HOURS}")
    print(order_with_warning(args, lambda yes: Rebaseline(args.hours, tuple(args.channel), yes)))
    return 0
