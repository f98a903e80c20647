"""gearwarden in a notebook: read, spectra, indicators, train and score.

Tables come back as dictionaries of equally long arrays, which `pandas.DataFrame` takes as they
are. Bad input raises InputError, with the message that the command line would print.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels import indicators as kernels
from gearwarden.kernels.spectrum import welch
from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.bundle.file import encode_bundle, load_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.events import Event
from gearwarden.models.machine.description import Channel, Machine, load_machine
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.outputs import check_output, replacing
from gearwarden.tools.recordings.history import read_history
from gearwarden.tools.recordings.overview import describe_file
from gearwarden.tools.recordings.stream import list_recordings, open_recording

__all__ = ["InputError", "Scores", "Signal", "indicators", "read", "score", "spectra", "train"]

Place = str | os.PathLike[str]
Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Signal:
    samples: Floats  # (samples, channels)
    sample_rate: float | None  # None for telemetry
    names: Sequence[str]
    units: Sequence[str] = ()
    start_time: float | None = None  # Unix seconds
    gaps: Sequence[int] = ()  # the samples that follow a gap or start another file

    def __post_init__(self) -> None:
        if self.samples.ndim != 2 or self.samples.shape[1] != len(self.names):
            raise InputError(
                f"samples have the shape {self.samples.shape}, not (samples, {len(self.names)})"
            )

    def __getitem__(self, name: str) -> Floats:
        if name not in self.names:
            raise KeyError(f"{name!r} is not one of {', '.join(self.names)}")
        return self.samples[:, list(self.names).index(name)]


@dataclass(frozen=True)
class Scores:
    windows: Columns  # NaN where a window was not judged
    events: list[Event]
    limits: dict[str, float]


def read(
    recording: Place, machine: Place | Machine | None = None, sample_rate: float | None = None
) -> Signal:
    """A file or a folder, whole, in memory.

    With a machine: its channels, in its units. Without: the file's longest signals.
    `sample_rate` is the rate wanted: a file with no rate is taken to have it, and a faster
    file is resampled.
    """
    files = list_recordings([Path(recording)])
    described = _machine(machine) if machine else _every_channel(files[0], sample_rate)
    rate = open_recording(files[0], described, sample_rate).sample_rate
    arrays, gaps, times, length = [], [], [], 0
    for _, is_first, block in read_history(described, rate, files, "reading"):
        if length and (is_first or block.gap):
            gaps.append(length)
        arrays.append(block.samples)
        times.append(block.time)
        length += len(block.samples)
    names, units = zip(*((c.name, c.unit) for c in described.channels), strict=True)
    return Signal(np.concatenate(arrays), rate, names, units, times[0], gaps)


def spectra(signal: Signal, segment: int = 4096) -> Columns:
    """The frequencies ("hz"), and each channel's Welch density in unit²/Hz."""
    rate = _rate(signal)
    stretches = [part for _, part in _stretches(signal) if len(part) >= segment > 1]
    if not stretches:
        raise InputError(f"no unbroken stretch has a segment's {segment} samples")
    counts = [(len(part) - segment // 2) // (segment - segment // 2) for part in stretches]
    densities = [welch(_for_kernels(part), rate, segment) for part in stretches]
    density = np.average(densities, axis=0, weights=counts)
    return {
        "hz": np.fft.rfftfreq(segment, 1 / rate),
        **dict(zip(signal.names, density, strict=True)),
    }


def indicators(signal: Signal, window: float = 1.0, segment: int = 1024) -> Columns:
    """A row for each window of so many seconds: its first "sample", and "channel.indicator"."""
    rate = _rate(signal)
    length = round(window * rate)
    segment = min(segment, length)
    starts, rows = [], []
    for first, part in _stretches(signal) if segment > 1 else ():
        for start in range(0, len(part) - length + 1, length):
            x = _for_kernels(part[start : start + length])
            in_frequency = kernels.frequency_indicators(welch(x, rate, segment), rate / segment)
            rows.append(np.hstack((kernels.time_indicators(x), in_frequency)).ravel())
            starts.append(first + start)
    if not rows:
        raise InputError(f"no unbroken stretch fills a window of {window:g} s")
    kinds = kernels.TIME_INDICATORS + kernels.FREQUENCY_INDICATORS
    names = [f"{channel}.{kind}" for channel in signal.names for kind in kinds]
    return {"sample": np.array(starts), **dict(zip(names, np.array(rows).T, strict=True))}


def train(machine: Place | Machine, *healthy: Place, output: Place | None = None) -> Model:
    """As `gearwarden train`. Given `output`, the model is also saved there."""
    from gearwarden.tools.training.train import train as train_model

    if output:
        described = None if isinstance(machine, Machine) else Path(machine)
        check_output(Path(output), [described, *_paths(healthy)])
    model = train_model(_machine(machine), _paths(healthy))
    if output:
        with replacing(Path(output)) as draft:
            draft.write_bytes(encode_bundle(model))
    return model


def score(model: Place | Model, *recordings: Place) -> Scores:
    """As `gearwarden score`: the recordings are one history, judged as the agent would."""
    model = model if isinstance(model, Model) else load_bundle(Path(model))
    paths, readings = zip(*score_recordings(model, _paths(recordings)), strict=True)
    windows: Columns = {"recording": np.array([str(path) for path in paths])}
    for name in ("time", "seconds", "rpm", "health"):
        windows[name] = _numbers([getattr(reading, name) for reading in readings])
    for name in model.limits():
        windows[name] = _numbers([reading.scores.get(name) for reading in readings])
    for name in ("state", "anomalous"):
        windows[name] = np.array([getattr(reading, name) for reading in readings])
    return Scores(windows, [e for reading in readings for e in reading.events], model.limits())


def _machine(machine: Place | Machine) -> Machine:
    return machine if isinstance(machine, Machine) else load_machine(Path(machine))


def _paths(places: Sequence[Place]) -> list[Path]:
    if not places:
        raise InputError("give at least one recording")
    return [Path(place) for place in places]


def _every_channel(path: Path, sample_rate: float | None) -> Machine:
    found = describe_file(path, RecordingSettings()).channels
    longest = max(found, key=lambda facts: facts.samples)
    timing = (longest.samples, longest.sample_rate)
    found = [facts for facts in found if (facts.samples, facts.sample_rate) == timing]
    names = [facts.name for facts in found]
    is_named = all(names) and len({str(name).casefold() for name in names}) == len(names)
    channels = tuple(
        Channel(str(facts.name), facts.unit or "")
        if is_named
        else Channel(f"column {facts.column}", facts.unit or "", column=facts.column)
        for facts in found
    )
    rate = longest.sample_rate or sample_rate
    is_waveform = sample_rate or (rate and rate > 10)
    return Machine(path.name, channels, "waveform" if is_waveform else "telemetry", rate)


def _rate(signal: Signal) -> float:
    if not signal.sample_rate:
        raise InputError("this signal has no sample rate; give one to read()")
    return signal.sample_rate


def _stretches(signal: Signal) -> Iterator[tuple[int, Floats]]:
    for start, stop in pairwise([0, *signal.gaps, len(signal.samples)]):
        yield start, signal.samples[start:stop]


def _for_kernels(samples: Floats) -> Float64s:
    return np.ascontiguousarray(samples.T, dtype=np.float64)


def _numbers(values: Sequence[float | None]) -> Float64s:
    return np.array(values, dtype=np.float64)  # None becomes NaN
