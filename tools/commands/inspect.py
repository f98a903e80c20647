"""`gearwarden inspect`."""

import argparse
from pathlib import Path

import msgspec

from gearwarden.models.errors import InputError
from gearwarden.tools.outputs import check_output, replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("machine", type=Path, metavar="MACHINE.toml")
    parser.add_argument(
        "recording", type=Path, metavar="RECORDING", help="a file, or a folder of snapshots"
    )
    parser.add_argument(
        "--rpm", type=float, metavar="N", help="about how fast the input shaft turned"
    )
    parser.add_argument(
        "--verbose", action="store_true", help="show the figures of sound gears too"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--plots", type=Path, metavar="FILE.html", help="save the findings with their plots"
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="RECORDING",
        help="the same machine when healthy, at a like speed: adds gear wear and smaller faults",
    )


def run(args: argparse.Namespace) -> int:
    from gearwarden.models.machine.description import load_machine
    from gearwarden.tools.analysis.inspection import (
        healthy_metrics,
        inspect_recording,
        recording_rate,
    )
    from gearwarden.tools.analysis.inspection_text import describe
    from gearwarden.tools.reports.inspection import write_plots

    if args.plots:
        check_output(args.plots, filter(None, [args.machine, args.recording, args.baseline]))
    machine = load_machine(args.machine)
    if args.rpm is not None:
        if not 0.1 <= args.rpm <= 1e6:
            raise InputError(f"--rpm must be from 0.1 to 1,000,000, not {args.rpm:g}")
        machine = msgspec.structs.replace(machine, rpm=args.rpm, rpm_range=None)
    rate = recording_rate(machine, args.recording)
    baseline = healthy_metrics(machine, args.baseline, rate) if args.baseline else None
    inspection, part = inspect_recording(machine, args.recording, rate, baseline)
    if args.plots:
        with replacing(args.plots) as draft:
            write_plots(draft, machine, inspection, part, baseline)
    if args.json:
        print(msgspec.json.encode(inspection).decode())
    else:
        print(*describe(machine, inspection, args.verbose), sep="\n")
    return 0
