"""`gearwarden status`: the fleet's state, worst first."""

import argparse
import json
import logging
from pathlib import Path

from gearwarden.tools.remote.options import add_broker_arguments, broker_settings, chosen_devices

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="only machines that match them all"
    )
    parser.add_argument("--json", action="store_true", help="a line of JSON for each machine")
    parser.add_argument(
        "--devices-from",
        type=Path,
        metavar="FILE",
        help="gateways to ask for by name, one a line: some hosted brokers list none unasked",
    )
    add_broker_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from gearwarden.tools.console.terminal import fleet_now, status_lines, status_record

    listed = argparse.Namespace(devices=[], devices_from=args.devices_from)
    devices = chosen_devices(listed) if args.devices_from else []
    everything = fleet_now(broker_settings(args), [*devices, *args.words])
    for device in sorted(set(devices) - {row.machine.device for row in everything}):
        log.warning("%s has not reported to this broker", device)
    rows = [row for row in everything if row.matches(args.words)]
    if args.json:
        for row in rows:
            print(json.dumps(status_record(row)))
    elif rows:
        print(*status_lines(rows), sep="\n")
    elif everything:
        print("No machine matches.")
    else:
        print("No gateway has reported to this broker.")
        log.info("A hosted broker may list none unasked: name the gateways with --devices-from.")
    return 0
