"""`gearwarden withdraw`: take back a push that still waits for its device."""

import argparse

from gearwarden.tools.remote import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_fleet_arguments(parser)
    options.add_machine_argument(parser)
    options.add_order_arguments(parser)
    parser.epilog = "For one that is already in use, see rollback. The status is 1 if any failed."


def run(args: argparse.Namespace) -> int:
    from gearwarden.tools.remote.client import FateUnknown, RemoteError
    from gearwarden.tools.remote.fleet import Target, find_targets, for_each
    from gearwarden.tools.remote.pushes import withdraw

    def take_back(target: Target) -> str:
        push = withdraw(remote, *target)
        if push.fate == "waiting":
            raise FateUnknown(push.message)
        if push.fate == "done":
            raise RemoteError(f"it was too late: {push.message} A rollback undoes it")
        return push.message

    devices = options.chosen_devices(args)
    with options.open_remote(args) as remote:
        return 0 if for_each(find_targets(remote, devices, args.machine), take_back) else 1
