"""Bytes to text."""

import gzip
import io
import re
from pathlib import Path
from typing import BinaryIO, cast

import charset_normalizer

from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import DamagedRecording

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # of those that fit, the first is taken
_SAMPLE_BYTES = 1 << 20
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")


def find_encoding(path: Path, settings: RecordingSettings) -> str:
    if settings.encoding:
        return settings.encoding
    with _open_bytes(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:  # end it between two characters
        sample = sample[: (sample.rfind(b"\n") + 1) & ~1]
    # Tables of numbers and symbols look like noise to it, so it is not asked how well they read.
    fitting = charset_normalizer.from_bytes(
        sample, 1, 64, threshold=1e9, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    return min((match.encoding for match in fitting), key=_ENCODINGS.index, default="utf_8")


def open_as_text(path: Path, encoding: str) -> io.TextIOWrapper:
    """Past any byte-order mark."""
    file = io.TextIOWrapper(_open_bytes(path), encoding, errors="replace")
    if file.read(1) != "\ufeff":
        file.seek(0)
    return file


def refuse_binary(path: Path, start: str) -> None:
    """A board that boots at another baud rate leaves a little noise in a log; this is more."""
    start = start[:4000]
    if len(_CONTROL.findall(start)) > max(2, len(start) // 40):
        raise DamagedRecording(
            f"{path}: is a binary file of a kind that gearwarden does not know; "
            "export it as CSV or WAV"
        )


def _open_bytes(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")
