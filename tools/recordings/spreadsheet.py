"""Excel and OpenDocument workbooks, through calamine."""

import re
import zipfile
from datetime import date, time, timedelta
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.cells import Cell
from gearwarden.tools.recordings.contents import (
    Contents,
    DamagedRecording,
    listing,
    note,
    reading,
    require_small,
)
from gearwarden.tools.recordings.grid import open_grid

MAX_CELLS = 30_000_000

_WHAT = "a workbook"
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def open_spreadsheet(path: Path, settings: RecordingSettings) -> Contents:
    with reading(path, _WHAT):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_small(path, sum(member.file_size for member in archive.infolist()))
                _refuse_vast_sheets(path, archive)
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        name = _choose_sheet(path, workbook, settings.sheet)
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
        rows = [[cell if type(cell) is float else _cell(cell) for cell in row] for row in sheet]
        return open_grid(path, f"workbook, sheet {name!r}", rows, settings, "row")


def _refuse_vast_sheets(path: Path, archive: zipfile.ZipFile) -> None:
    """A sheet is loaded as one rectangle, which a stray cell far away can make enormous."""
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            with archive.open(name) as sheet:
                last = _LAST_CELL.search(sheet.read(4096))
            if last:
                width = sum((letter - 64) * 26**i for i, letter in enumerate(last[1][::-1]))
                if width * int(last[2]) > MAX_CELLS:
                    raise InputError(
                        f"{path}: a sheet reaches to cell {(last[1] + last[2]).decode()}; "
                        f"the limit is {MAX_CELLS:,} cells"
                    )


def _choose_sheet(path: Path, workbook: CalamineWorkbook, wanted: str | None) -> str:
    """The first visible sheet with a fair share of the numbers, so not a cover or a legend."""
    if wanted is not None:
        for name in workbook.sheet_names:
            if name.casefold() == wanted.casefold():
                return str(name)
        raise InputError(f"{path}: has no sheet {wanted!r}; it has {listing(workbook.sheet_names)}")
    names: list[str] = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(names) == 1:
        return names[0]
    sizes = {}
    for name in names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        sizes[name] = sheet.height * sheet.width
    large = [name for name, size in sizes.items() if size and 4 * size >= max(sizes.values())]
    if not large:
        raise DamagedRecording(f"{path}: has no sheet with anything on it")
    if large[1:]:
        note(path, f"reading sheet {large[0]!r}, not {listing(large[1:])}; `sheet` picks another")
    return large[0]


def _cell(value: object) -> Cell:
    if isinstance(value, int | float):
        return float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return str(value)
