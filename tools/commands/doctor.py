"""`gearwarden doctor`: list ports and devices, or check an agent file."""

import argparse
from pathlib import Path

from gearwarden.models.errors import InputError

FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("agent", type=Path, nargs="?", metavar="AGENT.toml", help="without it, list devices")
    add("--seconds", type=int, default=10, help="to listen to the sensors (default: 10)")
    add("--files-only", action="store_true", help="leave sensors, broker, disk and clock alone")
    parser.epilog = "The status is 1 if a check fails. Stop the agent first: a port has one reader."


def run(args: argparse.Namespace) -> int:
    if not args.agent:
        from gearwarden.tools.setup.hardware import list_hardware

        print(*list_hardware(), sep="\n")
        return 0
    if not 1 <= args.seconds <= 3600:
        raise InputError("--seconds must be from 1 to 3600")

    from gearwarden.agent.config import load_agent
    from gearwarden.tools.setup.checkup import check_up

    failed = False
    for check in check_up(load_agent(args.agent), None if args.files_only else args.seconds):
        print(f"{check.verdict:<5} {check.subject}: {check.words}", flush=True)
        failed |= check.verdict == "FAIL"
    return FAILED if failed else 0
