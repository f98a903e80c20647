"""`gearwarden evaluate`."""

import argparse
from pathlib import Path

import msgspec

from gearwarden.models.errors import InputError
from gearwarden.tools.outputs import check_output, replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.gwm")
    parser.add_argument(
        "runs",
        type=Path,
        nargs="*",
        metavar="RECORDING",
        help="unlabelled runs in time order, such as those of an endurance test",
    )
    parser.add_argument(
        "--healthy",
        type=Path,
        action="extend",
        nargs="+",
        default=[],
        metavar="RECORDING",
        help="healthy files or folders that the model was not trained on",
    )
    parser.add_argument(
        "--faulty",
        type=Path,
        action="append",
        nargs="+",
        default=[],
        metavar="RECORDING",
        help="files or folders of one severity; repeat the option for each level, mildest first",
    )
    parser.add_argument(
        "--onset",
        type=int,
        default=0,
        metavar="N",
        help="the first N windows or rows of each faulty recording are still healthy",
    )
    parser.add_argument(
        "--snapshots",
        action="store_true",
        help="a folder is one history of short files; by default each file starts afresh",
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.html", help="also plot them")


def run(args: argparse.Namespace) -> int:
    from gearwarden.models.bundle.file import load_bundle
    from gearwarden.tools.analysis.evaluation import Trial, evaluate
    from gearwarden.tools.recordings.stream import list_recordings
    from gearwarden.tools.reports.evaluation_tables import tables

    if not (args.runs or args.healthy or args.faulty):
        raise InputError("give recordings to evaluate on: plain, --healthy or --faulty")
    if args.onset < 0 or (args.onset and not args.faulty):
        raise InputError("--onset is a number of windows, 0 or more, and needs --faulty")
    trials = []
    for level, given in enumerate([args.healthy, *args.faulty]):
        for path in given:
            files = list_recordings([path])
            histories = [files] if args.snapshots else [[file] for file in files]
            trials += [Trial(paths, level, args.onset if level else 0) for paths in histories]
    runs = list_recordings(args.runs) if args.runs else []
    inputs = [*runs, *(path for trial in trials for path in trial.paths)]
    seen = set()
    for path in inputs:
        if path.resolve() in seen:
            raise InputError(f"{path}: is given more than once")
        seen.add(path.resolve())
    if args.output:
        from gearwarden.tools.reports.evaluation_page import write_evaluation

        check_output(args.output, [args.model, *inputs])

    model = load_bundle(args.model)
    result = evaluate(model, trials, runs)
    noun = "rows" if model.machine.kind == "telemetry" else "windows"
    if args.output:
        with replacing(args.output) as draft:
            write_evaluation(draft, model.machine.name, result, noun)
    if args.json:
        print(msgspec.json.encode(result).decode())
    else:
        print("\n\n".join("\n".join(table.lines()) for table in tables(result, noun)))
    return 0
