"""Whole commands, from the start of the process to its end."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Cost, Figure, cost_of, figure
from gearwarden.tools.benchmarks.workload import machine_file, recording, scratch, trained

# An hour is 2.8 GB. Ten files stand for it, each named many times over.
FILES = 10
FILE_SECONDS = 60


def start_figures() -> Iterator[Figure]:
    machine = machine_file()
    for work, most, arguments in [
        ("`--help`", 0.2, ("--help",)),
        ("`score` of 10 s, warm cache", 1.5, ("score", trained(machine), recording(machine, 10))),
    ]:
        cost = min(cost_of(*arguments) for _ in range(4))
        yield Figure(work, str(cost), f"{most} s", cost.seconds <= most)


def train_figures() -> Iterator[Figure]:
    hour = _train(1)
    met = hour.seconds < 30 and hour.megabytes < 1000
    yield Figure("`train` on one hour", str(hour), "under 30 s and 1 GB", met)


def long_train_figures() -> Iterator[Figure]:
    hour, ten = _train(1), _train(10)
    ratio = ten.seconds / hour.seconds
    yield Figure(
        "`train` on ten hours",
        f"{ten}; {figure(ratio)} times as long as one hour",
        "at most 10 times, under 2 GB",
        ratio <= 10 and ten.megabytes < 2000,
    )


def command_figures() -> Iterator[Figure]:
    # Not the stream on which everything else is timed and tuned.
    machine, folder = machine_file("pump", 25_600, 3), scratch()
    model = trained(machine)
    cost_of("inspect", machine, recording(machine, 5, faulty=True))  # fills the kernel cache
    for seconds in (5, 600):
        path, size = recording(machine, seconds, faulty=True), f"{seconds} s of 3 × 25.6 kHz"
        yield _timed(f"`info`, {size}", "info", path)
        yield _timed(f"`score`, {size}", "score", model, path)
        yield _timed(f"`inspect`, {size}", "inspect", machine, path)
        yield _timed(f"`report`, {size}", "report", model, path, "-o", folder / "report.html")


def tolerance_figures() -> Iterator[Figure]:
    folder = scratch()
    for rows in (300, 40_000):
        table, fitted = folder / f"pairs-{rows}.csv", folder / f"pairs-{rows}.gwt"
        actions: dict[str, list[object]] = {
            "simulate": ["--rows", rows, "--seed", 5, "-o", table],
            "fit": [table, "--target", "kte", "--exclude", "kte_*", "-o", fitted],
            "predict": [fitted, table],
        }
        for action, arguments in actions.items():
            yield _timed(f"`tolerance {action}`, {rows:,} rows", "tolerance", action, *arguments)


def _train(hours: int) -> Cost:
    machine = machine_file()
    trained(machine)  # fills the kernel cache
    files = [recording(machine, FILE_SECONDS, seed=seed) for seed in range(FILES)]
    return cost_of("train", machine, _history(files, hours), "-o", scratch() / "long.gwm")


def _history(files: list[Path], hours: int) -> Path:
    folder = scratch() / f"{hours}h"
    if not folder.exists():
        folder.mkdir()
        for number in range(hours * 3600 // FILE_SECONDS):
            (folder / f"part{number}.wav").hardlink_to(files[number % len(files)])
    return folder


def _timed(work: str, *arguments: object) -> Figure:
    return Figure(work, str(cost_of(*arguments)))
