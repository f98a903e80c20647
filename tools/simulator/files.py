"""A simulation saved as one recording, or as a folder of snapshots."""

import csv
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from gearwarden.agent.protocol.waveform_file import MAX_DATA_BYTES, TelemetryWriter, WaveformWriter
from gearwarden.models.arrays import Float32s
from gearwarden.models.errors import InputError
from gearwarden.models.spreadsheet import as_text
from gearwarden.tools.outputs import replacing
from gearwarden.tools.simulator.player import text_lines
from gearwarden.tools.simulator.simulator import Simulator

# Snapshots and telemetry need a date. A fixed one keeps the files repeatable.
DEFAULT_START = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
MAX_SNAPSHOTS = 100_000


def write_recording(
    simulator: Simulator,
    path: Path,
    seconds: float,
    start: float | None = None,
    advance: Callable[[float], object] = float,
) -> None:
    """Save the next `seconds` as .wav or .csv. `advance` is told each block's seconds."""
    telemetry, rate = simulator.machine.kind == "telemetry", simulator.rate
    names = [channel.name for channel in simulator.machine.channels]
    units = [channel.unit for channel in simulator.machine.channels]
    suffix, known = path.suffix.lower(), [".csv"] if telemetry else [".wav", ".csv"]
    if suffix not in known:
        raise InputError(f"{path}: the name must end in {' or '.join(known)}")
    if seconds * rate < 1:
        raise InputError(f"{path}: {seconds:g} s holds no sample at {rate:g} Hz")
    if seconds * rate * len(names) * 4 > MAX_DATA_BYTES:
        raise InputError(f"{path}: more than 4 GB of samples; write snapshots with --every")

    def numbered() -> Iterator[tuple[int, Float32s]]:
        first = 0
        for block in simulator.blocks(seconds):
            yield first, block
            first += len(block)
            advance(len(block) / rate)

    if telemetry:
        with replacing(path) as draft, TelemetryWriter(draft, names, units) as rows:
            for first, block in numbered():
                times = (first + np.arange(len(block))) / rate
                values = block.astype(str).astype(np.float64)  # as few digits as float32 has
                rows.write(values, times + (DEFAULT_START if start is None else start))
    elif suffix == ".wav":
        with replacing(path) as draft, WaveformWriter(draft, names, units, rate, start) as waveform:
            for _, block in numbered():
                waveform.write(block)
    else:
        labels = [as_text(f"{name} [{unit}]") for name, unit in zip(names, units, strict=True)]
        with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerow(["time [s]", *labels])
            for first, block in numbered():
                times = (first + np.arange(len(block))) / rate
                file.write(text_lines(np.column_stack([times, block]), first_format="%.12g"))


def write_snapshots(
    simulator: Simulator,
    folder: Path,
    count: int,
    seconds: float,
    every: float,
    start: float | None = None,
    suffix: str = ".wav",
    advance: Callable[[float], object] = float,
) -> list[Path]:
    """Save `count` recordings of `seconds` each, begun `every` seconds apart."""
    if every < max(seconds, 1):
        raise InputError(f"snapshots must start at least {max(seconds, 1):g} s apart")
    if count > MAX_SNAPSHOTS:
        raise InputError(f"at most {MAX_SNAPSHOTS:,} snapshots can be written at once")
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder}: not empty, and its files would be read as one history")
    paths, first = [], simulator.seconds
    for number in range(count):
        simulator.skip(max(first + number * every - simulator.seconds, 0))
        time = (DEFAULT_START if start is None else start) + first + number * every
        paths.append(folder / f"{datetime.fromtimestamp(time, UTC):%Y%m%dT%H%M%SZ}{suffix}")
        write_recording(simulator, paths[-1], seconds, time, advance)
    return paths
