"""`gearwarden push`: send a signed model, machine file or limits to devices, a canary first."""

import argparse
from pathlib import Path

from gearwarden.tools.remote import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a model (.gwm), a machine file, or a .toml file of nothing but [[limit]] tables",
    )
    options.add_fleet_arguments(parser)
    parser.add_argument(
        "--machine",
        metavar="NAME",
        help="its name on the devices, or a pattern such as 'pump-*' (default: the name in FILE; "
        "for limits, a device's only machine)",
    )
    parser.add_argument(
        "--machine-file", type=Path, metavar="MACHINE.toml", help="send this with the model"
    )
    parser.add_argument(
        "--canaries",
        type=int,
        default=1,
        metavar="N",
        help="the first N machines must be judged as running, with no new alarm, before the rest "
        "get it (default: 1)",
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
    options.add_order_arguments(parser, note=True)
    parser.epilog = "An offline device gets it on its return. The status is 1 if any failed."


def run(args: argparse.Namespace) -> int:
    from functools import partial

    from gearwarden.models.errors import InputError
    from gearwarden.tools.progress import progress
    from gearwarden.tools.remote.fleet import find_targets, for_each
    from gearwarden.tools.remote.parcels import read_parcel
    from gearwarden.tools.remote.rollout import Rollout

    devices = options.chosen_devices(args)
    if args.canaries < 0 or not (0 <= args.soak <= 1e6 and 0 < args.timeout <= 1e6):
        raise InputError("--canaries, --soak and --timeout must be positive, and under 1,000,000")
    parcel, own_name = read_parcel(args.file, args.machine_file)
    with options.open_remote(args) as remote:
        targets = find_targets(remote, devices, args.machine or own_name)
        first = args.canaries if len(targets) > args.canaries else 0
        with progress("pushing", parcel.size * len(targets), unit="B", unit_scale=True) as bar:
            rollout = Rollout(remote, parcel, args.note, args.timeout, bar.update)
            if not for_each(targets[:first], partial(rollout.try_on_canary, soak=args.soak)):
                for target in targets[first:]:
                    bar.write(f"{target.label}: not sent, since a canary failed")
                return 1
            return 0 if for_each(targets[first:], rollout.send) else 1
