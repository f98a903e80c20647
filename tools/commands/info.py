"""`gearwarden info`: what a recording holds."""

import argparse
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from gearwarden.models.errors import InputError

if TYPE_CHECKING:
    from gearwarden.tools.recordings.overview import Overview


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a file, or a folder of files")
    parser.add_argument(
        "--machine", type=Path, help="a machine file: also show where its channels are found"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    import msgspec

    from gearwarden.models.machine.description import load_machine
    from gearwarden.models.machine.recording_settings import RecordingSettings
    from gearwarden.tools.progress import progress
    from gearwarden.tools.recordings.overview import add_file, describe_file
    from gearwarden.tools.recordings.stream import list_recordings, open_recording

    machine = load_machine(args.machine) if args.machine else None
    paths = list_recordings([args.recording])
    whole = None
    faults = []
    with progress("Reading", len(paths), unit=" files") as bar:
        for path in paths:
            bar.update()
            try:
                part = describe_file(path, machine.recording if machine else RecordingSettings())
            except InputError as error:
                faults.append(str(error))
                continue
            if whole is None:
                whole, first = part, path
            elif not add_file(whole, part):
                whole.remarks.append(f"{path.name} has other channels or another rate.")
    if whole:
        if args.json:
            print(msgspec.json.encode(whole).decode())
        else:
            print("\n".join(_describe(args.recording, whole)))
        if machine:
            recording = open_recording(first, machine)
            next(recording.blocks())  # checks the unit against gravity
            sources = recording.sources()
            print("", *map(_printable, sources), sep="\n", file=sys.stderr if args.json else None)
    if faults:
        more = [f"and {len(faults) - 20:,} more"] if len(faults) > 20 else []
        raise InputError("\n".join(faults[:20] + more))
    return 0


def _describe(path: Path, overview: "Overview") -> Iterator[str]:
    files = f", {overview.files:,} file{'s' * (overview.files > 1)}" if path.is_dir() else ""
    yield f"{path}: {overview.format}{files}"
    if overview.start_time is not None:
        yield f"Starts {datetime.fromtimestamp(overview.start_time, UTC):%Y-%m-%d %H:%M:%S} UTC"
    header = ["Column", "Name", "Unit", "Samples", "Rate (Hz)", "Seconds", "Min", "Max"]
    rows = [[*header, "Missing", "Gaps"]]
    for channel in overview.channels:
        rate = channel.sample_rate
        name, label = channel.name or "", channel.label or ""
        if not (name and label.startswith(name)):  # the label adds a group or a struct
            name = label if name in label else f"{name} {label and f'({label})'}"
        is_empty = channel.missing == channel.samples
        rows.append(
            [
                str(channel.column),
                _printable(name.strip() or "-"),
                _printable(channel.unit or "-"),
                f"{channel.samples:,}",
                f"{rate:,.7g}" if rate else "-",
                f"{channel.samples / rate:,.6g}" if rate else "-",
                "-" if is_empty else f"{channel.minimum:.5g}",
                "-" if is_empty else f"{channel.maximum:.5g}",
                f"{channel.missing:,}",
                f"{channel.gaps:,}",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for row in rows:
        yield "  ".join(
            cell.ljust(width) if place in (1, 2) else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
    yield from map(_printable, overview.remarks[:20])


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
