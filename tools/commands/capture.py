"""`gearwarden capture`: have a device keep its present waveform, and fetch it."""

import argparse
from pathlib import Path

from gearwarden.tools.remote.options import add_order_arguments, add_target_arguments, open_remote


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="also fetch it")
    add_order_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.protocol.commands import Capture
    from gearwarden.tools.progress import progress
    from gearwarden.tools.remote.transfers import pull_file

    target = args.device, args.machine
    with open_remote(args) as remote:
        for file in remote.command(*target, Capture()).files:
            if not args.output:
                print(file.name)
                continue
            with progress(file.name, file.size, unit="B", unit_scale=True) as bar:
                print(
                    pull_file(
                        remote, *target, "captures", file.name, args.output, progress=bar.update
                    )
                )
    return 0
