"""Measure gearwarden beside its peers, and write the tables of docs/speed.md."""

import argparse
import os
import pkgutil
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec

from benchmarks.timing import (
    Figure,
    Race,
    Result,
    computer,
    duration,
    figure,
    run_race,
)
from gearwarden.tools.benchmarks.workload import scratch

RACES = {
    "welch": "signal_races:welch_races",
    "indicators": "signal_races:indicator_races",
    "diagnosis": "diagnosis_races:diagnosis_races",
    "scorers": "scorer_races:scorer_races",
    "lstm": "lstm_races:lstm_races",
    "score": "score_races:score_races",
    "current": "current_races:current_races",
}
FIGURES = {
    "agent": "agent_figures:agent_figures",
    "first-start": "first_start:first_start_figures",
    "train": "command_figures:train_figures",
    "train-long": "command_figures:long_train_figures",
    "start": "command_figures:start_figures",
    "commands": "command_figures:command_figures",
    "push": "agent_figures:push_figures",
    "tolerance": "command_figures:tolerance_figures",
}
OPT_IN = ("train-long", "push", "tolerance")
COMMAND = [sys.executable, "-m", "benchmarks"]
PAGE = Path(__file__).parents[1] / "docs" / "speed.md"


def main() -> None:
    tables = [*RACES, *FIGURES]
    parser = argparse.ArgumentParser(prog="python -m " + COMMAND[-1], description=__doc__)
    parser.add_argument(
        "tables",
        nargs="*",
        metavar="TABLE",
        help=f"any of {', '.join(tables)}; by default all but {', '.join(OPT_IN)}",
    )
    parser.add_argument("--no-generic", action="store_true", help="skip NUMBA_CPU_NAME=generic")
    parser.add_argument("--no-write", action="store_true", help="only print the tables")
    parser.add_argument("--ratios-to", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := [name for name in args.tables if name not in tables]:
        parser.error(f"no table is named {unknown[0]}; choose from {', '.join(tables)}")
    _restart_on_one_core()

    for name in args.tables or [name for name in tables if name not in OPT_IN]:
        measure = pkgutil.resolve_name(f"{__package__}.{(RACES | FIGURES)[name]}")
        if args.ratios_to:
            args.ratios_to.write_bytes(msgspec.json.encode([run_race(r).ratio for r in measure()]))
            continue
        if name in RACES:
            table = _race_table(measure(), None if args.no_generic else name)
        else:
            table = _figure_table(measure())
        print(f"{name}\n\n{table}\n", flush=True)
        if not args.no_write and PAGE.exists():
            _write(name, table)
            _write("computer", computer())


def _restart_on_one_core() -> None:
    """BLAS reads its overrides and counts the cores as it loads, which has happened already."""
    cores = os.sched_getaffinity(0)
    clean = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    if len(cores) > 1 or len(clean) < len(os.environ):
        os.sched_setaffinity(0, {max(cores)})
        os.execve(sys.executable, [*COMMAND, *sys.argv[1:]], clean)


def _race_table(races: Iterable[Race], generic_table: str | None) -> str:
    results = [run_race(race) for race in races]
    generic = _generic_ratios(generic_table) if generic_table else [""] * len(results)
    header = ["Work", "Ours", "Peers", "Ratio", "Target", "Ratio, generic"]
    return _markdown(header, map(_race_row, results, generic))


def _race_row(result: Result, generic: str) -> list[str]:
    peers = sorted(result.peers.items(), key=lambda peer: peer[1])
    return [
        result.work,
        duration(result.ours),
        "; ".join(f"{name} {duration(seconds)}" for name, seconds in peers),
        f"{figure(result.ratio)}×",
        _target(f"{result.target}×", result.ratio >= result.target),
        generic,
    ]


def _generic_ratios(table: str) -> list[str]:
    path = scratch() / "ratios.json"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([*COMMAND, table, "--ratios-to", path], env=environment, check=True)
    return [f"{figure(ratio)}×" for ratio in msgspec.json.decode(path.read_bytes())]


def _figure_table(figures: Iterable[Figure]) -> str:
    rows = ([row.work, row.measured, _target(row.target, row.met)] for row in figures)
    return _markdown(["Work", "Measured", "Target"], rows)


def _target(words: str, met: bool | None) -> str:
    return words if met is None else f"{words}, {'met' if met else '**missed**'}"


def _markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _write(name: str, text: str) -> None:
    between = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(between.sub(lambda found: f"{found[1]}{text}\n{found[2]}", PAGE.read_text()))


if __name__ == "__main__":
    main()
