"""`gearwarden provision`: offline install kits and first-boot files."""

import argparse
from pathlib import Path

PYTHONS = ("3.11", "3.12", "3.13")
STOCK_PYTHONS = ("3.11", "3.13")  # of Debian and Raspberry Pi OS 12 and 13


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("agents", type=Path, nargs="+", metavar="AGENT.toml", help="one for each device")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="gets a folder for each")
    add(
        "--devices",
        type=Path,
        metavar="FILE.csv",
        help="a row for each device, from one agent file: the column `device` names it, and each "
        "column fills {column} in the agent file's text values",
    )
    add(
        "--site",
        type=Path,
        metavar="FOLDER",
        help="from `gearwarden site`: each kit gets the broker's address, a certificate of its "
        "own and the operator's public key",
    )
    add("--arch", choices=("arm64", "x86-64"), default="arm64", help="default: arm64")
    add(
        "--python",
        choices=PYTHONS,
        action="append",
        help="the devices' version; may be repeated (default: 3.11 and 3.13)",
    )
    add(
        "--extra",
        choices=("modbus", "audio", "mcc", "ni", "opcua", "notify", "litert"),
        action="append",
        default=[],
        help="also bring this, though the agent files do not yet need it",
    )


def run(args: argparse.Namespace) -> int:
    from gearwarden.tools.provision.devices import plan_devices
    from gearwarden.tools.provision.kit import write_kits
    from gearwarden.tools.provision.site import Site

    devices = plan_devices(args.agents, args.devices, Site(args.site) if args.site else None)
    pythons = sorted(set(args.python or STOCK_PYTHONS))
    for folder in write_kits(devices, args.output, args.arch, pythons, set(args.extra)):
        size = sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
        print(f"{folder}  {args.arch}, Python {' or '.join(pythons)}, {size:,.0f} MB", flush=True)
    print("New Raspberry Pi: copy what is in its folder to the card's boot partition.")
    print(
        "Running gateway: copy gearwarden-kit to it, and run: sudo bash gearwarden-kit/install.sh"
    )
    return 0
