"""`gearwarden init`: a commented machine file and agent file to start from."""

import argparse
from pathlib import Path

from gearwarden.tools.setup.starter import STARTERS, write_starter_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, nargs="?", default=Path(), help="default: the present one")
    add("--name", default="gearbox", help="of the machine (default: gearbox)")
    add("--source", choices=STARTERS, default="serial-binary", help="default: serial-binary")
    add("--port", help="of a serial source; `gearwarden doctor` lists ports")


def run(args: argparse.Namespace) -> int:
    machine, agent = write_starter_files(args.folder, args.name, args.source, args.port)
    print(f"{machine}  what is measured, and which parts turn")
    print(f"{agent}  where samples come from, and where alarms go")
    print(f"Edit both, then check them with: gearwarden doctor {agent}")
    return 0
