"""Chooses the reader for a file. Each is imported only when its format is met."""

import importlib
from pathlib import Path

from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import Contents, DamagedRecording

# Any other file is tried as delimited text.
_READERS = {
    ".wav .wave .rf64 .w64 .flac": "wav.open_wav",
    ".xlsx .xlsm .xlsb .xls .ods": "spreadsheet.open_spreadsheet",
    ".mat": "matlab.open_matlab",
    ".npz": "matlab.open_npz",
    ".npy": "arrays.open_npy",
    ".parquet .pq": "arrays.open_parquet",
    ".tdms": "instruments.open_tdms",
    ".uff .unv .uff58": "instruments.open_uff",
    ".mf4 .mdf": "instruments.open_mdf",
    ".lvm": "lvm.open_lvm",
    ".csv .tsv .tab .dat .txt .asc .prn .log": "text.open_text",
}
READER_OF_SUFFIX = {
    suffix: reader for suffixes, reader in _READERS.items() for suffix in suffixes.split()
}


def open_contents(path: Path, settings: RecordingSettings) -> Contents:
    if not path.is_file():
        cause = "is a folder, not a file" if path.is_dir() else "is not a regular file"
        raise InputError(f"{path}: {cause if path.exists() else 'no such file'}")
    if not path.stat().st_size:
        raise DamagedRecording(f"{path}: is empty")
    module, _, function = READER_OF_SUFFIX.get(path.suffix.lower(), "text.open_text").partition(".")
    reader = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    contents: Contents = reader(path, settings)
    return contents
