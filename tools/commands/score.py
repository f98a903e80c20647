"""`gearwarden score`."""

import argparse
import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec

from gearwarden.models.decision.verdict import give_verdict
from gearwarden.models.errors import InputError
from gearwarden.models.events import Event, Reading, iso_time
from gearwarden.models.spreadsheet import as_text
from gearwarden.tools.outputs import check_output, replacing

Readings = Iterator[tuple[Path, Reading]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.gwm")
    parser.add_argument(
        "recordings", type=Path, nargs="+", metavar="RECORDING", help="files or folders"
    )
    parser.add_argument("--json", action="store_true", help="print each event as a line of JSON")
    parser.add_argument(
        "--scores", type=Path, metavar="FILE.csv", help="write a row for every window"
    )
    parser.add_argument(
        "--machine",
        type=Path,
        metavar="MACHINE.toml",
        help="take columns, limits and alarm settings from this file, not from the model's copy",
    )


def run(args: argparse.Namespace) -> int:
    from gearwarden.models.bundle.file import load_bundle
    from gearwarden.models.machine.description import load_machine
    from gearwarden.tools.analysis.scoring import score_recordings

    if args.scores:
        check_output(args.scores, [args.model, args.machine, *args.recordings])
    model = load_bundle(args.model)
    machine = load_machine(args.machine) if args.machine else None
    damaged: list[InputError] = []
    readings = score_recordings(model, args.recordings, machine, damaged.append)
    tally = _Tally()
    with ExitStack() as stack:
        if args.scores:
            draft = stack.enter_context(replacing(args.scores))
            readings = _written(readings, draft, list(model.limits()))
        for path, reading in readings:
            tally.add(path, reading)
            for event in reading.events:
                print(
                    msgspec.json.encode(event).decode() if args.json else _line(event), flush=True
                )
        if damaged and not tally.states:
            raise damaged[0]
    if not args.json:
        print(*tally.lines("rows" if model.machine.kind == "telemetry" else "windows"), sep="\n")
    if damaged:
        listed = "".join(f"\n  {error}" for error in damaged)
        raise InputError(f"the rest was scored, but not all of these:{listed}")
    return 0


def _written(readings: Readings, path: Path, names: list[str]) -> Readings:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        table = csv.writer(file)
        about = ["recording", "time", "seconds", "state", "regime", "rpm", "health"]
        table.writerow([*about, *names, "anomalous"])
        for recording, reading in readings:
            numbers = [reading.rpm, reading.health, *map(reading.scores.get, names)]
            table.writerow(
                [
                    as_text(str(recording)),
                    "" if reading.time is None else iso_time(reading.time),
                    round(reading.seconds, 4),
                    reading.state,
                    reading.regime,
                    *("" if number is None else f"{number:.6g}" for number in numbers),
                    int(reading.anomalous),
                ]
            )
            yield recording, reading


def _line(event: Event) -> str:
    when = event.time or f"{event.seconds:g} s"
    what = event.severity.upper() if event.event == "raise" else event.event
    return f"{Path(event.recording or '').name}, {when}: {what} {event.alarm}: {event.message}"


class _Tally:
    def __init__(self) -> None:
        self.states: Counter[str] = Counter()
        self._files: set[Path] = set()
        self._anomalous = 0
        self._call_outs = 0
        self._active: dict[str, Event] = {}
        self._last: Reading | None = None
        self._last_judged: Reading | None = None

    def add(self, path: Path, reading: Reading) -> None:
        self.states[reading.state] += 1
        self._files.add(path)
        self._anomalous += reading.anomalous
        self._last = reading
        if reading.health is not None:
            self._last_judged = reading
        for event in reading.events:
            self._call_outs += event.event == "raise" and event.severity != "info"
            self._active[event.alarm] = event

    def lines(self, noun: str) -> list[str]:
        states = ", ".join(f"{count:,} {state}" for state, count in self.states.most_common())
        files = f"{len(self._files):,} file" + "s" * (len(self._files) != 1)
        lines = [
            f"{self.states.total():,} {noun} in {files}: {states}; {self._anomalous:,} anomalous."
        ]
        if last := self._last_judged:
            when = "at the end" if last is self._last and not last.doubt else "when last judged"
            lines.append(f"Health {when}: {last.health:.0f} of 100.")
            if ahead := last.prognosis:
                lines.append(
                    f"If the trend holds, the danger limit is {ahead.expected / 3600:.3g} h away "
                    f"({ahead.earliest / 3600:.3g} to {ahead.latest / 3600:.3g} h)."
                )
        return [*lines, f"Verdict: {self._verdict()}"]

    def _verdict(self) -> str:
        active = [event for event in self._active.values() if event.event != "clear"]
        verdict = give_verdict(self._last, active)
        calling = ", ".join(f"{e.alarm} ({e.severity})" for e in active if e.severity != "info")
        if calling:
            unjudged = " The machine is not judged." * (verdict.standing == "not_judged")
            return f"alarm. Still active: {calling}.{unjudged}"
        if verdict.standing == "healthy":
            return "alarms were raised, and have cleared." if self._call_outs else "no alarm."
        if verdict.standing == "suspect":
            return f"no alarm yet, but the recording ends anomalous. {verdict.reason}"
        return f"{verdict.standing.replace('_', ' ')} at the end. {verdict.reason}"
