"""`gearwarden accept`: say that the running which raised an alarm is normal."""

import argparse

from gearwarden.models.errors import InputError
from gearwarden.tools.remote import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target_arguments(parser)
    parser.add_argument(
        "alarm", metavar="ALARM", nargs="?", help="default: whatever the model finds unusual"
    )
    options.add_seen_argument(parser)
    options.add_yes_argument(parser, "even if it names a defect, or is getting worse")
    parser.add_argument(
        "--timeout",
        type=float,
        default=600.0,
        metavar="SECONDS",
        help="stop following it after this long with no news; the device carries on (default: 600)",
    )
    options.add_order_arguments(parser, note=True)
    parser.epilog = (
        "The device adds that running to its model, and forgets nothing. No safety limit moves. "
        "`gearwarden rollback` undoes it."
    )


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.protocol.commands import Accept
    from gearwarden.tools.remote.confirming import order_with_warning

    if not 0 < args.timeout <= 1e6:
        raise InputError("--timeout must be positive, and under 1,000,000")
    seen = options.seen(args)
    print(order_with_warning(args, lambda yes: Accept(args.alarm, seen, yes), args.timeout))
    return 0
