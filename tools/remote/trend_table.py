"""A device's files of trends as one table for a spreadsheet."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from gearwarden.agent.protocol.measurements import Trend
from gearwarden.models.errors import InputError
from gearwarden.models.spreadsheet import as_text

HEADINGS = ("time", "clock_synced", "state", "regime", "rpm", "health", "abnormal_share", "model")
LATER_HEADINGS = ("lowest_health", "running_share", "judged_share")
LONGEST_LINE = 1_000_000


def write_trend_table(folder: Path) -> Path:
    """Write trends.csv beside the files."""
    for compressed in folder.glob("*.jsonl.gz"):
        compressed.with_suffix("").unlink(missing_ok=True)  # pulled before its day was over
    columns = dict.fromkeys(HEADINGS)
    for row in _rows(folder):
        columns.update(dict.fromkeys(row))
    path = folder / "trends.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(map(as_text, columns))
        for row in _rows(folder):
            cells = map(row.get, columns)
            table.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return path


def _rows(folder: Path) -> Iterator[dict[str, object]]:
    for path in sorted(folder.glob("[0-9]*.jsonl*")):
        try:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                while line := file.readline(LONGEST_LINE):
                    with suppress(msgspec.DecodeError):  # a line torn by a power cut
                        yield _flatten(msgspec.json.decode(line, type=Trend))
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path}: damaged ({error}); delete it and pull again") from error


def _flatten(trend: Trend) -> dict[str, object]:
    extremes = trend.extremes()
    return {
        **{name: getattr(trend, name) for name in HEADINGS},
        **{f"score.{name}": value for name, value in trend.scores.items()},
        **{f"peak_score.{name}": value for name, value in trend.peak_scores.items()},
        **{f"value.{name}": value for name, value in trend.values.items()},
        **{f"lowest.{name}": low for name, (low, _) in extremes.items()},
        **{f"highest.{name}": high for name, (_, high) in extremes.items()},
        **{name: getattr(trend, name) for name in LATER_HEADINGS},
        # Spreadsheets take the first column for text. LibreOffice reads this as a time,
        "time (UTC)": trend.time[:19],
        "time for Excel (UTC)": trend.time[:19].replace("T", " "),  # and Excel this
    }
