"""`gearwarden tolerance`: from gear tolerances to transmission error and tonal risk."""

import argparse
import csv
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from gearwarden.models.errors import InputError
from gearwarden.models.spreadsheet import as_text
from gearwarden.tools.outputs import check_output, replacing

if TYPE_CHECKING:
    from gearwarden.tools.recordings.table import Table
    from gearwarden.tools.tolerance.fit import Fit

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    fit = actions.add_parser("fit", help="learn transmission error (KTE) from a table")
    fit.set_defaults(action=_fit)
    fit.add_argument("table", type=Path, help="a row for each gear pair: CSV, xlsx, Parquet...")
    fit.add_argument("--target", required=True, metavar="COLUMN", help="the KTE column")
    fit.add_argument("-o", "--output", required=True, type=Path, help="the model file to write")
    for option, use in (("--inputs", "the only inputs"), ("--exclude", "columns to leave out")):
        fit.add_argument(
            option,
            nargs="+",
            action="extend",
            default=[],
            metavar="COLUMN",
            help=f"{use}; * matches any text",
        )
    fit.add_argument(
        "--preset",
        choices=["default", "paper"],
        default="default",
        help="the grid of models to search",
    )
    fit.add_argument("--report", type=Path, help="the HTML report (default: beside the model)")
    fit.add_argument("--no-report", action="store_true", help="write no report")

    predict = actions.add_parser("predict", help="give KTE, TRI and a risk class for new rows")
    predict.set_defaults(action=_predict)
    predict.add_argument("model", type=Path, help="from `tolerance fit`")
    predict.add_argument("table", type=Path, help="with the columns that the model was fitted on")
    predict.add_argument(
        "--target-tri", type=float, metavar="TRI", help="also say what to tighten to get there"
    )

    simulate = actions.add_parser("simulate", help="make a table from a kinematic gear model")
    simulate.set_defaults(action=_simulate)
    simulate.add_argument("--rows", type=int, default=39_984, help="default: %(default)s")

    for action in (fit, predict):
        action.add_argument("--json", action="store_true", help="give the result as JSON")
        action.add_argument("--sheet", help="of a workbook")
        action.add_argument(
            "--decimal", choices=[".", ","], metavar="MARK", help="if 1,234 could be read both ways"
        )
        action.add_argument(
            "--encoding", help="of a text file that is not UTF-8, UTF-16 or Windows-1252"
        )
    for action in (predict, simulate):
        action.add_argument("-o", "--output", type=Path, help="a file in place of standard output")
    for action in (fit, simulate):
        action.add_argument("--seed", type=int, default=0, help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    from gearwarden.tools.recordings.contents import SettingNeeded

    if not 0 <= getattr(args, "seed", 0) < 2**31:
        raise InputError("--seed must be from 0 to 2147483647")
    try:
        args.action(args)
    except SettingNeeded as error:  # the readers' settings are options here, with no machine file
        raise InputError(f"{error.cause}; give --{error.setting} {error.values}") from error
    return 0


def _fit(args: argparse.Namespace) -> None:
    import msgspec

    from gearwarden.tools.tolerance.dataset import load_dataset
    from gearwarden.tools.tolerance.fit import fit_tolerances
    from gearwarden.tools.tolerance.model import save_model
    from gearwarden.tools.tolerance.report import write_report

    report = (
        None if args.no_report else args.report or args.output.parent / f"{args.output.stem}.html"
    )
    if report and report.resolve() == args.output.resolve():
        raise InputError(f"{report}: -o names the model; name the report with --report")
    _check_outputs([args.output, report], [args.table])
    data = load_dataset(_table(args), args.target, args.inputs, args.exclude)
    fit = fit_tolerances(data, args.preset, args.seed)
    with replacing(args.output) as draft:
        save_model(fit.model, draft)
    for note in fit.notes:
        _log.warning("%s", note)
    if report:
        with replacing(report) as draft:
            write_report(draft, fit, args.table.name)
    if args.json:
        result = {
            **msgspec.to_builtins(fit.chosen),
            "ranking": list(fit.importance),
            "importance": fit.importance,
            "interval_coverage": fit.coverage,
            "models": fit.scores,
            "leaks": fit.leaks,
            "train_rows": len(fit.train_rows),
            "test_rows": len(fit.test_rows),
            "simulated": fit.model.is_simulated,
            "notes": fit.notes,
        }
        print(msgspec.json.encode(result).decode())
    else:
        _summarise(fit)
        print(f"Wrote {args.output}" + (f" and {report}" if report else ""))


def _summarise(fit: "Fit") -> None:
    from gearwarden.tools.tolerance.model import TRI_CAUTION
    from gearwarden.tools.tolerance.report import SCORE_HEADER, SIMULATED, score_rows

    print(
        f"{fit.model.target} from {len(fit.model.inputs)} inputs: learned on "
        f"{len(fit.train_rows):,} rows, scored on {len(fit.test_rows):,} others.\n"
    )
    rows: list[Sequence[object]] = [SCORE_HEADER, *score_rows(fit)]
    for name, *figures, settings in rows:
        cells = (f"{x:.4g}" if isinstance(x, float) else x or "-" for x in figures)
        print(f"{name:30}{''.join(f'{cell:>10}' for cell in cells)}  {settings}")
    print("\nInputs by importance (R² lost when shuffled):")
    for name, loss in list(fit.importance.items())[:15]:
        print(f"  {loss:6.3f}  {name}")
    print(f"\nThe 90% prediction interval covers {fit.coverage:.1%} of the test rows.")
    print(TRI_CAUTION)
    if fit.model.is_simulated:
        print(SIMULATED)


def _predict(args: argparse.Namespace) -> None:
    import msgspec

    from gearwarden.tools.tolerance.model import TRI_CAUTION, load_model
    from gearwarden.tools.tolerance.predict import predict_table

    if args.target_tri is not None and not 0 <= args.target_tri < 1:
        raise InputError("--target-tri must be at least 0 and under 1")
    _check_outputs([args.output], [args.model, args.table])
    model = load_model(args.model)
    answers = predict_table(model, _table(args), args.target_tri)
    first = next(answers)
    if args.json:
        with _opened(args.output) as file:
            file.writelines(msgspec.json.encode(a).decode() + "\n" for a in chain([first], answers))
    else:
        _write_csv(args.output, list(first), (a.values() for a in chain([first], answers)))
    _log.info("%s%s", TRI_CAUTION, " This model knows only simulated gears." * model.is_simulated)


def _simulate(args: argparse.Namespace) -> None:
    import numpy as np

    from gearwarden.tools.progress import progress
    from gearwarden.tools.tolerance import kinematics

    if not 1 <= args.rows <= 1_000_000:
        raise InputError("--rows must be from 1 to 1,000,000")
    _check_outputs([args.output], [])
    rng = np.random.default_rng(args.seed)
    inputs = kinematics.sample_inputs(args.rows, rng)
    header = [f"{name} [um]" for name in kinematics.INPUTS]
    header += [f"{name} [urad]" for name in kinematics.OUTPUTS]
    outputs = chain.from_iterable(kinematics.simulate_outputs(inputs, rng))

    def rows() -> Iterator[list[object]]:
        with progress("Simulating", args.rows, unit=" rows") as bar:
            for i, results in enumerate(outputs):
                yield [f"{kinematics.SIMULATED_MARK}{i + 1}", *inputs[i].tolist(), *results]
                bar.update()

    _write_csv(args.output, ["pair", *header], rows())


def _table(args: argparse.Namespace) -> "Table":
    from gearwarden.models.machine.recording_settings import RecordingSettings
    from gearwarden.tools.recordings.table import read_table

    try:
        settings = RecordingSettings(sheet=args.sheet, decimal=args.decimal, encoding=args.encoding)
    except ValueError as error:
        raise InputError(str(error)) from None
    return read_table(args.table, settings)


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    for path in filter(None, outputs):
        check_output(path, inputs)


@contextmanager
def _opened(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        yield file


def _write_csv(path: Path | None, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    from gearwarden.tools.recordings.cells import is_number

    def cell(value: object) -> object:
        if isinstance(value, str):
            return value if is_number(value) else as_text(value)
        return f"{value:.6g}" if isinstance(value, float) else value

    with _opened(path) as file:
        csv.writer(file, lineterminator="\n").writerows(map(cell, r) for r in chain([header], rows))
