"""WAV and FLAC files, through libsndfile."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from gearwarden.agent.protocol.waveform_file import read_description, read_steps, with_held
from gearwarden.models.arrays import Floats
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import (
    BLOCK_VALUES,
    Column,
    Contents,
    DamagedRecording,
    SettingNeeded,
    note,
    reading,
)

_WHAT = "a WAV file"
# What programs that write to a pipe put where the size belongs.
_UNKNOWN_SIZE = 0x7FFF0000
# A USB accelerometer's CAL1 chunk: format 1, a serial number, two sensitivities and a date.
_CALIBRATION = re.compile(rb"(?<!\d)1\d{6}(\d{5})(\d{5})\d{6}(?!\d)")
_FULL_RANGE_COUNTS = 2**23


def open_wav(path: Path, settings: RecordingSettings) -> Contents:
    with reading(path, _WHAT), path.open("rb", buffering=0) as file:
        _refuse_if_cut_short(path, file)
        described = read_description(file)
        steps = read_steps(file, described) if described and described.held else None
        calibration = None if described else _find_chunk(file, b"CAL1")
        with _sound(file) as sound:
            count, frames, rate = sound.channels, sound.frames, float(sound.samplerate)
            encoding, container = sound.subtype, sound.format
        if described:
            rate, start = described.sample_rate, described.start_time
            own = zip(described.names, described.units, range(count), strict=True)
            labels = [(name, unit) for name, unit, _ in own]
            columns = [
                Column(name, unit or None, samples=frames, sample_rate=rate, start_time=start)
                for name, unit in labels + described.held
            ]
        else:
            columns = [Column(samples=frames, sample_rate=rate)] * count
    is_integer = encoding not in ("FLOAT", "DOUBLE")
    scales = [settings.full_scale] * count if is_integer and settings.full_scale else None
    if calibration and not settings.full_scale:
        scales = _calibrated_scales(path, calibration, count)
        columns = [replace(column, unit="m/s2") for column in columns]
    dtype = "float64" if encoding in ("DOUBLE", "PCM_32") else "float32"

    def read(positions: Sequence[int]) -> Iterator[Floats]:
        if is_integer and not scales:
            note(
                path,
                "an integer WAV file has no scale, so its full range is read as ±1; "
                "for true levels set full_scale under [recording]",
            )
        step = max(1, BLOCK_VALUES // len(columns))
        with reading(path, _WHAT), path.open("rb", buffering=0) as file, _sound(file) as sound:
            for done in range(0, frames, step):
                wanted = min(step, frames - done)
                block = sound.read(wanted, dtype, always_2d=True)
                if len(block) < wanted:
                    raise DamagedRecording(f"{path}: cut short after sample {done + len(block):,}")
                if steps is not None:
                    block = with_held(block, done, steps)
                if list(positions) != list(range(len(columns))):
                    block = block.take(positions, axis=1)
                if scales:
                    block *= np.array([scales[i] for i in positions], block.dtype)
                yield block

    return Contents(path, f"{container} ({encoding})", columns, read, is_ours=bool(described))


def _find_chunk(file: BinaryIO, name: bytes) -> bytes | None:
    file.seek(0)
    if file.read(12)[:4] != b"RIFF":
        return None
    for _ in range(32):
        head = file.read(8)
        size = int.from_bytes(head[4:], "little")
        if head[:4] == name:
            return file.read(min(size, 1000))
        if not size:
            break
        file.seek(size + size % 2, os.SEEK_CUR)
    return None


def _calibrated_scales(path: Path, calibration: bytes, channels: int) -> list[float]:
    """Each channel's full range in m/s², from its sensitivity in counts per m/s²."""
    found = _CALIBRATION.search(calibration)
    sensitivities = [int(text) for text in found.groups()[:channels]] if found else []
    if len(sensitivities) != channels or not all(sensitivities):
        cause = f"{path}: its calibration chunk, CAL1, is of a form that cannot be read"
        raise SettingNeeded(cause, "full_scale", "what the top of its range stands for")
    return [_FULL_RANGE_COUNTS / sensitivity for sensitivity in sensitivities]


def _sound(file: BinaryIO) -> soundfile.SoundFile:
    file.seek(0)
    # libsndfile closes the descriptor even when it fails, so it gets one of its own.
    return soundfile.SoundFile(os.dup(file.fileno()))


def _refuse_if_cut_short(path: Path, file: BinaryIO) -> None:
    """libsndfile reads what is left of a truncated file without a word."""
    head = file.read(8)
    size = os.fstat(file.fileno()).st_size
    stated = int.from_bytes(head[4:], "little")
    # Some writers count the header twice; so little is never worth refusing.
    if head[:4] == b"RIFF" and size + 64 < stated < _UNKNOWN_SIZE:
        raise DamagedRecording(f"{path}: cut short: it has {size:,} of its {stated + 8:,} bytes")
