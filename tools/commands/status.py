"""`gearwarden status`: the fleet's state, worst first."""

import argparse
import json

from gearwarden.tools.remote.options import add_broker_arguments, broker_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="only machines that match them all"
    )
    parser.add_argument("--json", action="store_true", help="a line of JSON for each machine")
    add_broker_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from gearwarden.tools.console.terminal import fleet_now, status_lines, status_record

    everything = fleet_now(broker_settings(args))
    rows = [row for row in everything if row.matches(args.words)]
    if args.json:
        for row in rows:
            print(json.dumps(status_record(row)))
    elif rows:
        print(*status_lines(rows), sep="\n")
    else:
        print("No machine matches." if everything else "No gateway has reported to this broker.")
    return 0
