"""A recording as a machine sees it: its channels, in its units, at one rate, with gaps marked."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import MAX_SAMPLE_RATE, Machine
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import time_steps
from gearwarden.tools.recordings.axes import refuse_spectrum, time_columns
from gearwarden.tools.recordings.contents import Contents, DamagedRecording, note
from gearwarden.tools.recordings.folders import list_recordings
from gearwarden.tools.recordings.formats import open_contents
from gearwarden.tools.recordings.matching import match_channels, unit_conversion
from gearwarden.tools.recordings.timing import (
    SLOWEST_BELIEVABLE_RATE,
    Clock,
    Timing,
    day_order_doubt,
    find_timing,
    require_times,
)

__all__ = ["Chunk", "DamagedRecording", "Recording", "list_recordings", "open_recording"]

SAME_RATE = 1e-3  # closer than a sensor's own crystal or a spectrum's bin can tell
# A slower recording lacks the top of the model's band, which no resampling can put back.
MOST_UPSAMPLING = 1.05
MOST_DOWNSAMPLING = 1000
MOST_DRIFT = 0.05  # of the rate within one file
MAX_REVERSED_VALUES = 20_000_000


class Chunk(NamedTuple):
    samples: Floats  # (samples, channels)
    time: float | None  # Unix seconds of the first sample
    gap: bool  # samples are missing between the chunk before, of the same file, and this one
    times: Float64s | None = None  # of each telemetry row


@dataclass(frozen=True)
class Recording:
    path: Path
    sample_rate: float | None  # of the chunks; None for telemetry
    _contents: Contents
    _names: list[str]
    _positions: list[int]
    _conversions: list[tuple[float, float]]
    _timing: Timing

    def chunks(self) -> Iterator[Chunk]:
        """Reads the file from its start, a few megabytes at a time. No chunk is empty."""
        if self.sample_rate is None:
            chunks = self._telemetry()
        else:
            assert self._timing.rate
            chunks = self._waveform(self._timing.rate)
            if abs(self._timing.rate / self.sample_rate - 1) > SAME_RATE:
                chunks = _at_rate(chunks, self._timing.rate, self.sample_rate)
        first = next(chunks, None)
        if first is None:
            raise DamagedRecording(f"{self.path}: holds no samples")
        yield first
        yield from chunks

    def sources(self) -> list[str]:
        """Where each channel comes from, in words."""
        lines = []
        for name, position, (scale, offset) in zip(
            self._names, self._positions, self._conversions, strict=True
        ):
            change = (f" × {scale:.6g}" if scale != 1 else "") + (
                f" {offset:+.6g}" if offset else ""
            )
            lines.append(f"{name} = {self._contents.title(position)}{change}")
        return lines

    def _blocks(self) -> Iterator[tuple[Floats, Float64s | None]]:
        clock, count = self._timing.clock, len(self._positions)
        scales, offsets = zip(*self._conversions, strict=True)
        for block in self._contents.read([*self._positions, *(clock.positions if clock else ())]):
            if not len(block):
                continue
            samples = np.ascontiguousarray(block[:, :count])
            if any(scale != 1 for scale in scales) or any(offsets):
                samples = samples * np.array(scales, samples.dtype)
                samples += np.array(offsets, samples.dtype)
            yield samples, clock.seconds(block) if clock else None

    def _waveform(self, rate: float) -> Iterator[Chunk]:
        clock, start = self._timing.clock, self._timing.start
        done = 0
        before: Float64s = np.empty(0)  # the last stamps, to see a gap between two blocks
        for samples, times in self._blocks():
            if clock is None or times is None:
                yield Chunk(samples, None if start is None else start + done / rate, False)
            else:
                require_times(self._contents, clock, times, done)
                seen = np.concatenate((before, times))
                gaps = time_steps.waveform_gaps(seen)
                self._require_steady(clock, seen, gaps, rate, done - len(before))
                for piece, gap in _pieces(gaps - len(before), len(times)):
                    time = self._timing.unix_times(times[piece][:1])
                    yield Chunk(samples[piece], None if time is None else float(time[0]), gap)
                before = seen[-20_000:]
            done += len(samples)

    def _require_steady(
        self, clock: Clock, times: Float64s, gaps: time_steps.Positions, rate: float, done: int
    ) -> None:
        step = max(500, len(times) // 8)
        for start in range(0, len(times), step):
            inside = gaps[(gaps > start) & (gaps < start + step)] - start
            found = time_steps.measure_pace(times[start : start + step], inside)
            if (
                found
                and found.doubt < 0.1
                and abs(found.rate / rate - 1) > MOST_DRIFT + found.doubt
            ):
                raise DamagedRecording(
                    f"{self.path}: the rate in {self._contents.title(clock.positions[0])!r} "
                    f"changes: near sample {max(0, done + start):,} it is {found.rate:,.5g} Hz, "
                    f"not {rate:,.5g} Hz; split the file where it changes"
                )

    def _telemetry(self) -> Iterator[Chunk]:
        blocks = self._oldest_first() if self._timing.is_reversed else self._blocks()
        done = 0
        before: Float64s = np.empty(0)
        for samples, times in blocks:
            if times is None:
                rate = self._timing.rate
                stamps = (done + np.arange(len(samples))) / rate if rate else None
                stamps = None if stamps is None else self._timing.unix_times(stamps)
                time = stamps[0] if stamps is not None else None if done else self._timing.start
                yield Chunk(samples, None if time is None else float(time), False, stamps)
            else:
                seen = time_steps.without_blanks(np.concatenate((before, times)))
                times = seen[len(before) :]
                for piece, gap in _pieces(
                    time_steps.telemetry_gaps(seen) - len(before), len(times)
                ):
                    stamps = self._timing.unix_times(times[piece])
                    time = None if stamps is None else float(stamps[0])
                    yield Chunk(samples[piece], time, gap, stamps)
                before = seen[-1000:]
            done += len(samples)

    def _oldest_first(self) -> Iterator[tuple[Floats, Float64s | None]]:
        """Historians export the newest row first."""
        blocks, values = [], 0
        for samples, times in self._blocks():
            assert times is not None
            blocks.append((np.ascontiguousarray(samples[::-1]), times[::-1]))
            values += samples.size + times.size
            if values > MAX_REVERSED_VALUES:
                raise InputError(f"{self.path}: too long to turn round; sort it oldest first")
        return reversed(blocks)


def open_recording(path: Path, machine: Machine, rate: float | None = None) -> Recording:
    """Check the file against the machine. Given `rate`, it is resampled to that or refused."""
    contents = open_contents(path, machine.recording)
    refuse_spectrum(contents)
    settings = RecordingSettings() if contents.is_ours else machine.recording
    clock_columns = time_columns(contents, settings, machine.kind == "waveform")
    if doubt := day_order_doubt(contents, clock_columns):
        raise InputError(f"{path}: {doubt}")
    matches = match_channels(contents, machine, clock_columns)
    conversions = [
        unit_conversion(contents, channel, match)
        for channel, match in zip(machine.channels, matches, strict=True)
    ]
    positions = [match.position for match in matches]
    names = [channel.name for channel in machine.channels]
    expected = [known for known in (machine.sample_rate, rate) if known]
    timing = find_timing(
        contents, positions, clock_columns, settings, expected, machine.kind == "waveform"
    )
    if machine.kind == "telemetry":
        return Recording(path, None, contents, names, positions, conversions, timing)
    own_rate = timing.rate or machine.sample_rate
    is_loose = contents.names_variables and not timing.clock and machine.sample_rate
    if is_loose and own_rate and own_rate < min(SLOWEST_BELIEVABLE_RATE, expected[0] / 100):
        # Some archives call the shaft's frequency "fs".
        note(path, f"{own_rate:.6g} Hz is too slow for its sample rate; the machine file's is used")
        own_rate = machine.sample_rate
    if own_rate is None:
        raise InputError(
            f"{path}: has no sample rate and no time column; put sample_rate in the machine file"
        )
    _check_rate(path, own_rate, machine.sample_rate, rate)
    timing = timing._replace(rate=own_rate)
    return Recording(path, rate or own_rate, contents, names, positions, conversions, timing)


def _check_rate(path: Path, own: float, stated: float | None, wanted: float | None) -> None:
    if not 0 < own <= MAX_SAMPLE_RATE:
        raise InputError(f"{path}: its sample rate, {own:,.6g} Hz, is beyond what can be used")
    if wanted is None:
        if stated and abs(own / stated - 1) > SAME_RATE:
            note(
                path,
                f"its own sample rate of {own:,.6g} Hz is used, not the machine file's "
                f"{stated:,.6g} Hz",
            )
    elif wanted > own * MOST_UPSAMPLING:
        raise InputError(
            f"{path}: its sample rate is {own:,.6g} Hz, but {wanted:,.6g} Hz is needed; it holds "
            f"nothing above {own / 2:,.6g} Hz, so resampling cannot help. Record faster, or "
            f"train with sample_rate = {own:.10g} in the machine file"
        )
    elif own > wanted * MOST_DOWNSAMPLING:
        raise InputError(f"{path}: its sample rate of {own:,.6g} Hz is far from {wanted:,.6g} Hz")
    elif abs(own / wanted - 1) > SAME_RATE:
        note(path, f"resampled from {own:,.6g} Hz to {wanted:,.6g} Hz")


def _pieces(gaps: time_steps.Positions, length: int) -> Iterator[tuple[slice, bool]]:
    starts = set(gaps[gaps >= 0].tolist())
    for start, stop in pairwise([*sorted(starts | {0}), length]):
        yield slice(start, stop), start in starts


def _at_rate(chunks: Iterator[Chunk], from_rate: float, to_rate: float) -> Iterator[Chunk]:
    from gearwarden.tools.recordings.resample import resampled

    gaps_so_far = 0

    def stretch_number(chunk: Chunk) -> int:
        nonlocal gaps_so_far
        gaps_so_far += chunk.gap
        return gaps_so_far

    for _, stretch in groupby(chunks, stretch_number):
        first = next(stretch)
        blocks = (chunk.samples for chunk in chain([first], stretch))
        done = 0
        for samples in resampled(blocks, from_rate, to_rate):
            if len(samples):
                time = None if first.time is None else first.time + done / to_rate
                yield Chunk(samples, time, first.gap and not done)
                done += len(samples)
