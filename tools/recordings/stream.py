"""A recording as a machine sees it: its channels, in its units, at one rate, with gaps marked."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gearwarden.kernels.gravity import gravity_in_another_unit
from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import MAX_SAMPLE_RATE, Machine
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import time_steps
from gearwarden.tools.recordings.axes import time_columns
from gearwarden.tools.recordings.contents import Contents, DamagedRecording, note
from gearwarden.tools.recordings.folders import list_recordings
from gearwarden.tools.recordings.matching import match_channels, unit_conversion
from gearwarden.tools.recordings.series import open_series
from gearwarden.tools.recordings.timing import (
    SLOWEST_BELIEVABLE_RATE,
    Clock,
    Timing,
    day_order_doubt,
    find_timing,
    require_times,
)

__all__ = ["Block", "DamagedRecording", "Recording", "list_recordings", "open_recording"]

SAME_RATE = 1e-3  # closer than a sensor's own crystal or a spectrum's bin can tell
# A slower recording lacks the top of the model's band, which no resampling can put back.
MOST_UPSAMPLING = 1.05
MOST_DOWNSAMPLING = 1000
MOST_DRIFT = 0.05  # of the rate within one file
MAX_REVERSED_VALUES = 20_000_000
_SLOW_ROLES = ("speed", "load", "run")  # a "mean" may have ripple, which must be filtered


class Block(NamedTuple):
    samples: Floats  # (samples, channels)
    time: float | None  # Unix seconds of the first sample
    gap: bool  # samples are missing between the block before, of the same file, and this one
    times: Float64s | None = None  # of each telemetry row


@dataclass(frozen=True)
class Recording:
    path: Path
    sample_rate: float | None  # of the blocks; None for telemetry
    _contents: Contents
    _machine: Machine
    _positions: list[int]
    _conversions: list[tuple[float, float]]
    _timing: Timing

    @property
    def is_ours(self) -> bool:
        """Whether we wrote it, with the rate that was measured then."""
        return self._contents.is_ours

    def blocks(self) -> Iterator[Block]:
        """Reads the file from its start, a few megabytes at a time. No block is empty."""
        if self.sample_rate is None:
            blocks = self._telemetry()
        else:
            assert self._timing.rate
            blocks = self._waveform(self._timing.rate)
            if abs(self._timing.rate / self.sample_rate - 1) > SAME_RATE:
                held = self._machine.indices(*_SLOW_ROLES)
                blocks = _at_rate(blocks, self._timing.rate, self.sample_rate, held)
        first = next(blocks, None)
        if first is None:
            raise DamagedRecording(f"{self.path}: holds no samples")
        self._check_gravity(first.samples)
        yield first
        yield from blocks

    @property
    def start_time(self) -> float | None:
        """Unix seconds; of the last row, in a table that runs newest first."""
        return self._timing.start

    def _check_gravity(self, samples: Floats) -> None:
        channels = self._machine.channels
        names = [channel.name for channel in channels]
        units = [channel.unit if channel.role == "waveform" else "" for channel in channels]
        if self.sample_rate and (cause := gravity_in_another_unit(samples[:4096], names, units)):
            raise InputError(
                f"{self.path}: {cause}; correct the unit under its [[channel]], or state it in "
                'the file, as in "z (m/s2)"'
            )

    def sources(self) -> list[str]:
        """Where each channel comes from, in words."""
        lines = []
        for channel, position, (scale, offset) in zip(
            self._machine.channels, self._positions, self._conversions, strict=True
        ):
            change = (f" × {scale:.6g}" if scale != 1 else "") + (
                f" {offset:+.6g}" if offset else ""
            )
            lines.append(f"{channel.name} = {self._contents.title(position)}{change}")
        return lines

    def _converted(self) -> Iterator[tuple[Floats, Float64s | None]]:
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

    def _waveform(self, rate: float) -> Iterator[Block]:
        clock, start = self._timing.clock, self._timing.start
        done = 0
        before: Float64s = np.empty(0)  # the last stamps, to see a gap between two blocks
        for samples, times in self._converted():
            if clock is None or times is None:
                for rows, gap in self._unbroken(done, len(samples)):
                    time = None if start is None else start + (done + rows.start) / rate
                    yield Block(samples[rows], time, gap)
            else:
                require_times(self._contents, clock, times, done)
                seen = np.concatenate((before, times))
                gaps = time_steps.waveform_gaps(seen)
                self._require_steady(clock, seen, gaps, rate, done - len(before))
                for rows, gap in _stretches(gaps - len(before), len(times)):
                    time = self._timing.unix_times(times[rows][:1])
                    yield Block(samples[rows], None if time is None else float(time[0]), gap)
                before = seen[-20_000:]
            done += len(samples)

    def _unbroken(self, done: int, length: int) -> Iterator[tuple[slice, bool]]:
        gaps = np.array(self._contents.gaps, np.intp) - done
        return _stretches(gaps[gaps < length], length)

    def _require_steady(
        self, clock: Clock, times: Float64s, gaps: time_steps.Positions, rate: float, done: int
    ) -> None:
        step = max(500, len(times) // 8)
        for start in range(0, len(times), step):
            inside = gaps[(gaps > start) & (gaps < start + step)] - start
            found = time_steps.measure_rate(times[start : start + step], inside)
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

    def _telemetry(self) -> Iterator[Block]:
        blocks = self._oldest_first() if self._timing.is_reversed else self._converted()
        done = 0
        before: Float64s = np.empty(0)
        for samples, times in blocks:
            if times is None:
                rate = self._timing.rate
                stamps = (done + np.arange(len(samples))) / rate if rate else None
                stamps = None if stamps is None else self._timing.unix_times(stamps)
                time = stamps[0] if stamps is not None else None if done else self._timing.start
                for rows, gap in self._unbroken(done, len(samples)):
                    start = None if time is None or rows.start else float(time)
                    yield Block(samples[rows], start, gap, None if stamps is None else stamps[rows])
            else:
                seen = time_steps.without_blanks(np.concatenate((before, times)))
                times = seen[len(before) :]
                for rows, gap in _stretches(
                    time_steps.telemetry_gaps(seen) - len(before), len(times)
                ):
                    stamps = self._timing.unix_times(times[rows])
                    time = None if stamps is None else float(stamps[0])
                    yield Block(samples[rows], time, gap, stamps)
                before = seen[-1000:]
            done += len(samples)

    def _oldest_first(self) -> Iterator[tuple[Floats, Float64s | None]]:
        """Historians export the newest row first."""
        blocks, values = [], 0
        for samples, times in self._converted():
            assert times is not None
            blocks.append((np.ascontiguousarray(samples[::-1]), times[::-1]))
            values += samples.size + times.size
            if values > MAX_REVERSED_VALUES:
                raise InputError(f"{self.path}: too long to turn round; sort it oldest first")
        return reversed(blocks)


def open_recording(path: Path, machine: Machine, rate: float | None = None) -> Recording:
    """Check the file against the machine. Given `rate`, it is resampled to that or refused."""
    contents = open_series(path, machine.recording)
    settings = RecordingSettings() if contents.is_ours else machine.recording
    is_waveform = machine.kind == "waveform"
    clock_columns = time_columns(contents, settings, is_waveform)
    if doubt := day_order_doubt(contents, clock_columns):
        raise doubt
    matches = match_channels(contents, machine, clock_columns)
    conversions = [
        unit_conversion(contents, channel, match)
        for channel, match in zip(machine.channels, matches, strict=True)
    ]
    positions = [match.position for match in matches]
    expected = [known for known in (machine.sample_rate, rate) if known]
    timing = find_timing(contents, positions, clock_columns, settings, expected, is_waveform)
    if not is_waveform:
        return Recording(path, None, contents, machine, positions, conversions, timing)
    own_rate = _own_rate(contents, timing, machine)
    _check_rate(path, own_rate, machine.sample_rate, rate)
    timing = timing._replace(rate=own_rate)
    return Recording(path, rate or own_rate, contents, machine, positions, conversions, timing)


def _own_rate(contents: Contents, timing: Timing, machine: Machine) -> float:
    """The file's, or for a file that says nothing of it, the machine file's."""
    path, stated = contents.path, machine.sample_rate
    if timing.rate:
        is_loose = contents.names_variables and not timing.clock
        if not (is_loose and stated and timing.rate < min(SLOWEST_BELIEVABLE_RATE, stated / 100)):
            return timing.rate
        # Some archives call the shaft's frequency "fs".
        note(
            path,
            f"{timing.rate:.6g} Hz is too slow for its sample rate; the machine file's is used",
        )
    if stated is None:
        raise InputError(
            f"{path}: has no sample rate and no time column; put sample_rate in the machine file"
        )
    return stated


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


def _stretches(gaps: time_steps.Positions, length: int) -> Iterator[tuple[slice, bool]]:
    starts = set(gaps[gaps >= 0].tolist())
    for start, stop in pairwise([*sorted(starts | {0}), length]):
        yield slice(start, stop), start in starts


def _at_rate(
    blocks: Iterator[Block], from_rate: float, to_rate: float, held: list[int]
) -> Iterator[Block]:
    from gearwarden.tools.recordings.resample import resampled

    gaps_so_far = 0

    def stretch_number(block: Block) -> int:
        nonlocal gaps_so_far
        gaps_so_far += block.gap
        return gaps_so_far

    for _, stretch in groupby(blocks, stretch_number):
        first = next(stretch)
        arrays = (block.samples for block in chain([first], stretch))
        done = 0
        for samples in resampled(arrays, from_rate, to_rate, held):
            if len(samples):
                time = None if first.time is None else first.time + done / to_rate
                yield Block(samples, time, first.gap and not done)
                done += len(samples)
