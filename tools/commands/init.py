"""`gearwarden init`: a commented machine file and agent file to start from."""

import argparse
from pathlib import Path

from gearwarden.tools.setup.starter import MACHINES, STARTERS, write_starter_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, nargs="?", default=Path(), help="default: the present one")
    add("--machine", choices=MACHINES, help="write the parts of such a machine, to be edited")
    add("--name", help="of the machine (default: its kind, or gearbox)")
    add(
        "--source",
        choices=STARTERS,
        help="spi is an IIS3DWB accelerometer on a Raspberry Pi "
        "(default: serial-binary, or modbus-rtu for a velocity sensor)",
    )
    add("--port", help="of a serial source; `gearwarden doctor` lists ports")


def run(args: argparse.Namespace) -> int:
    name = (args.machine or "gearbox") if args.name is None else args.name
    machine, agent = write_starter_files(args.folder, name, args.source, args.port, args.machine)
    print(f"{machine}  what is measured, and which parts turn")
    print(f"{agent}  where samples come from, and where alarms go")
    print(f"Edit both, then check them with: gearwarden doctor {agent}")
    return 0
