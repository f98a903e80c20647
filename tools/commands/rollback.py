"""`gearwarden rollback`: return devices to the model that they had before."""

import argparse

from gearwarden.tools.remote import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_fleet_arguments(parser)
    parser.add_argument("--machine", help="needed only where a device watches several")
    options.add_order_arguments(parser)
    parser.epilog = "A second rollback undoes the first. The status is 1 if any device failed."


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.protocol.commands import Rollback
    from gearwarden.tools.remote.client import RemoteError, printable
    from gearwarden.tools.remote.fleet import for_each

    def roll_back(device: str) -> str:
        machines = [args.machine] if args.machine else remote.status(device).machines
        if len(machines) != 1:
            raise RemoteError(f"choose with --machine from {printable(', '.join(machines))}")
        return remote.command(device, machines[0], Rollback()).message

    devices = options.chosen_devices(args)
    with options.open_remote(args) as remote:
        return 0 if for_each(devices, roll_back) else 1
