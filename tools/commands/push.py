"""`gearwarden push`: send a signed model to devices, a canary first."""

import argparse
from pathlib import Path

from gearwarden.tools.remote import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.gwm")
    options.add_fleet_arguments(parser)
    parser.add_argument("--machine", help="its name on the devices (default: the model's own)")
    parser.add_argument(
        "--canaries",
        type=int,
        default=1,
        metavar="N",
        help="the first N devices must run it with no new alarm before the rest (default: 1)",
    )
    parser.add_argument(
        "--soak",
        type=float,
        default=10.0,
        metavar="SECONDS",
        help="how long to watch a canary after its trial (default: 10)",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=120.0,
        metavar="SECONDS",
        help="stop following a device after this long with no news (default: 120)",
    )
    options.add_order_arguments(parser)
    parser.epilog = "An offline device gets the model on its return. The status is 1 if any failed."


def run(args: argparse.Namespace) -> int:
    from functools import partial

    from gearwarden.models.bundle.file import load_bundle
    from gearwarden.models.errors import InputError
    from gearwarden.tools.progress import progress
    from gearwarden.tools.remote.fleet import for_each
    from gearwarden.tools.remote.rollout import Rollout

    devices = options.chosen_devices(args)
    if args.canaries < 0 or not (0 <= args.soak <= 1e6 and 0 < args.timeout <= 1e6):
        raise InputError("--canaries, --soak and --timeout must be positive, and under 1,000,000")
    trained_on = load_bundle(args.model).machine.name  # which also refuses a damaged file
    machine, bundle = args.machine or trained_on, args.model.read_bytes()
    first = args.canaries if len(devices) > args.canaries else 0
    bar = progress("pushing", len(bundle) * len(devices), unit="B", unit_scale=True)
    with options.open_remote(args) as remote, bar:
        rollout = Rollout(remote, machine, bundle, args.timeout, bar.update)
        if not for_each(devices[:first], partial(rollout.try_on_canary, soak=args.soak)):
            for device in devices[first:]:
                print(f"{device}: not sent, since a canary failed")
            return 1
        return 0 if for_each(devices[first:], rollout.send) else 1
