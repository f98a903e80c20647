"""`gearwarden train`."""

import argparse
from pathlib import Path

from gearwarden.models.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("machine", type=Path, metavar="MACHINE.toml")
    parser.add_argument("healthy", type=Path, nargs="+", metavar="HEALTHY", help="files or folders")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.gwm")
    parser.add_argument(
        "--extend",
        type=Path,
        metavar="OLD.gwm",
        help="add these recordings to what a model knows; its own are not needed",
    )
    parser.add_argument(
        "--relearn",
        action="append",
        default=[],
        metavar="CHANNEL",
        help="with --extend: learn this remounted or replaced sensor again, and nothing else",
    )
    parser.add_argument("--verbose", action="store_true", help="add the scorers' statistics")
    parser.add_argument(
        "--faulty",
        type=Path,
        action="extend",
        nargs="+",
        default=[],
        metavar="RECORDING",
        help="recordings of known damage, from which the LSTM learns",
    )
    parser.add_argument(
        "--lstm",
        type=Path,
        metavar="FILE",
        help="use the LSTM of a similar machine's model, or your own .tflite classifier",
    )
    parser.add_argument(
        "--plots", type=Path, metavar="FILE.html", help="chart the clusters of telemetry channels"
    )


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.host.second_compiler import second_compiler
    from gearwarden.models.bundle.file import (
        bundle_version,
        decode_bundle,
        encode_bundle,
        load_bundle,
    )
    from gearwarden.models.machine.description import load_machine
    from gearwarden.tools.analysis.scoring import score_recordings
    from gearwarden.tools.outputs import check_output, replacing
    from gearwarden.tools.training.summary import describe
    from gearwarden.tools.training.train import train

    machine = load_machine(args.machine)
    inputs = [args.machine, args.lstm, args.extend, *args.healthy, *args.faulty]
    check_output(args.output, inputs)
    if args.plots:
        from gearwarden.tools.training.telemetry.plots import write_telemetry_plots

        check_output(args.plots, inputs)
        if not machine.slow_indices():
            raise InputError(f"{args.machine}: --plots charts telemetry channels; there are none")
    with second_compiler():
        old = load_bundle(args.extend) if args.extend else None
        model = train(
            machine, args.healthy, args.faulty, args.lstm, extend=old, relearn=args.relearn
        )
    data = encode_bundle(model)
    model = decode_bundle(data, str(args.output))
    with replacing(args.output) as draft:
        draft.write_bytes(data)
    if args.plots and model.telemetry:
        write_telemetry_plots(args.plots, machine, model.telemetry)
    if old and not args.relearn:
        readings = score_recordings(old, args.healthy, machine)
        events = [e for _, reading in readings for e in reading.events if e.kind == "machine"]
        if calls := [e for e in events if e.event != "clear" and e.severity != "info"]:
            print(
                f"Warning: {args.extend} raises a {calls[-1].severity} on these recordings, and "
                f"the new model takes them for normal. It says: {calls[-1].message}"
            )
    print(*describe(model, args.verbose), sep="\n")
    print(f"Wrote {args.output} ({len(data) / 1e3:,.0f} kB, version {bundle_version(data)}).")
    return 0
