"""What every file format is reduced to: described columns, and a way to stream them."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gearwarden.models.arrays import Floats
from gearwarden.models.errors import InputError

MAX_COLUMNS = 10_000
MAX_WHOLE_FILE_BYTES = 1_000_000_000  # for formats whose library cannot stream
BLOCK_VALUES = 1 << 19  # in one streamed block: large enough to hide Python, small for the cache

# "date" columns read as Unix seconds, "clock" columns as seconds since midnight.
Kind = Literal["number", "date", "clock", "text"]

_log = logging.getLogger(__name__)
_noted: set[str] = set()


@dataclass(frozen=True)
class Column:
    name: str | None = None  # None where the file names none
    unit: str | None = None
    kind: Kind = "number"
    label: str | None = None  # in full: with its unit, group or struct
    samples: int | None = None  # None until the file has been read
    sample_rate: float | None = None
    rate_doubt: float = 0.0  # relative, where the file rounds its sampling interval
    start_time: float | None = None
    time_column: int | None = None  # in formats where each group of signals has its own
    ambiguous: str | None = None  # a date whose day and month cannot be told apart
    unread_rate: str | None = None  # a line that states the rate in a way that we cannot read


@dataclass(frozen=True)
class Contents:
    path: Path
    format: str
    columns: Sequence[Column]
    # Blocks of shape (rows, chosen columns), with NaN for what is missing.
    read: Callable[[Sequence[int]], Iterator[Floats]]
    # The cells of every row as they were written, in formats that can hold text.
    cells: Callable[[], Iterator[Sequence[str | float]]] | None = None
    # One such cell of a column as a number. Raises ValueError.
    value: Callable[[str | float, int], float] | None = None
    # Saved by gearwarden under the channels' own names, wherever other files keep them.
    is_ours: bool = False
    # Its names are a program's variables, which say less than a table's header does.
    names_variables: bool = False
    # Its names are a sketch's labels: where none is a channel's, their order decides.
    names_labels: bool = False
    gaps: Sequence[int] = ()  # the rows that follow a gap, where no clock shows it

    def title(self, position: int) -> str:
        column = self.columns[position]
        return column.label or column.name or f"column {position + 1}"

    def first_block(self, positions: Sequence[int]) -> Floats:
        for block in self.read(positions):
            if len(block):
                return block
        raise DamagedRecording(f"{self.path}: holds no samples")

    def first_rows(self, positions: Sequence[int], count: int) -> Floats:
        """A glance, without parsing a whole block of text. NaN where a cell is not plain."""
        if self.cells is None:
            return self.first_block(positions)[:count]
        rows = [[_plain(row[i]) for i in positions] for row in islice(self.cells(), count)]
        return np.array(rows).reshape(-1, len(positions))


def _plain(cell: str | float) -> float:
    try:
        return float(str(cell).replace(",", "."))
    except ValueError:
        return np.nan


class DamagedRecording(InputError):
    """The fault lies in this one file, not in the machine file or in its neighbours."""


class SettingNeeded(InputError):
    """The file leaves something open that a key of the [recording] table settles."""

    def __init__(self, cause: str, setting: str, values: str) -> None:
        super().__init__(cause, setting, values)
        self.cause, self.setting, self.values = cause, setting, values

    def __str__(self) -> str:
        return f"{self.cause}; set {self.setting} = {self.values} under [recording]"


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Name the file when a format's library gives up on it, as each does in its own way."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{path}: {error.strerror}") from error
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise DamagedRecording(f"{path}: damaged, or not {what}: {cause}") from error


def require_small(path: Path, size: int) -> None:
    if size > MAX_WHOLE_FILE_BYTES:
        raise InputError(
            f"{path}: this format is read whole, and {size / 1e9:.1f} GB is over the limit of "
            f"{MAX_WHOLE_FILE_BYTES / 1e9:.0f} GB; split it, or export it as WAV, CSV or Parquet"
        )


def require_legible(path: Path, texts: Iterable[str]) -> None:
    """For text that is needed, in a file with bytes that its encoding has no character for."""
    for text in texts:
        if "\ufffd" in text:
            cause = f"{path}: cannot decode {text[:40]!r}"
            raise SettingNeeded(cause, "encoding", '"cp1252" or "cp1250" or the like')


def spectrum_error(path: Path, evidence: str) -> InputError:
    return InputError(
        f"{path}: is a spectrum ({evidence}), not a recording; export the time signal instead"
    )


def side_by_side(series: Sequence[Any], what: str, path: Path) -> Iterator[Floats]:
    """Stream sliceable one-dimensional series together, as far as the shortest goes."""
    rows = min(len(one) for one in series)
    step = max(1, BLOCK_VALUES // len(series))
    for start in range(0, rows, step):
        stop = min(rows, start + step)
        block = np.empty((stop - start, len(series)))
        with reading(path, what):
            for position, one in enumerate(series):
                block[:, position] = as_numbers(one[start:stop])
        yield block


def as_numbers(values: Any) -> Any:
    """NumPy times as Unix seconds; anything else as it is."""
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return values


def note(path: Path, message: str) -> None:
    """Tell the user once, however many files of a folder it is true of."""
    if message not in _noted:
        _noted.add(message)
        _log.warning("%s: %s", path, message)


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(repr(name[:80]) for name in names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
