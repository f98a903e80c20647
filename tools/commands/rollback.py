"""`gearwarden rollback`: return devices to the model and settings that they had before."""

import argparse

from gearwarden.tools.remote import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_fleet_arguments(parser)
    options.add_machine_argument(parser)
    parser.add_argument("--to", metavar="VERSION", help="only if that returns to this model")
    options.add_order_arguments(parser, note=True)
    parser.epilog = "A second rollback undoes the first. The status is 1 if any device failed."


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.protocol.commands import Rollback
    from gearwarden.tools.remote.client import RemoteError, printable
    from gearwarden.tools.remote.fleet import Target, find_targets, for_each

    def roll_back(target: Target) -> str:
        setup = None
        if args.to:
            state = remote.state(*target)
            if state.model == args.to:
                return f"Model {args.to} is already in use."
            if state.previous_model != args.to:
                raise RemoteError(f"it would return to {printable(state.rollback_to or 'nothing')}")
            setup = state.setup
        device, machine = target
        return remote.command(device, machine, Rollback(), note=args.note, setup=setup).message

    devices = options.chosen_devices(args)
    with options.open_remote(args) as remote:
        return 0 if for_each(find_targets(remote, devices, args.machine), roll_back) else 1
