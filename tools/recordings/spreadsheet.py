"""Excel and OpenDocument workbooks, through calamine."""

import zipfile
from datetime import date, time, timedelta
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gearwarden.models.errors import InputError
from gearwarden.models.recording_settings import RecordingSettings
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

_WHAT = "a workbook"


def open_spreadsheet(path: Path, settings: RecordingSettings) -> Contents:
    with reading(path, _WHAT):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_small(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        name = _choose_sheet(path, workbook, settings.sheet)
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
        rows = [[cell if type(cell) is float else _cell(cell) for cell in row] for row in sheet]
        return open_grid(path, f"workbook, sheet {name!r}", rows, settings, "row")


def _choose_sheet(path: Path, workbook: CalamineWorkbook, wanted: str | None) -> str:
    """The first visible sheet with a fair share of the numbers, so not a cover or a legend."""
    if wanted is not None:
        for name in workbook.sheet_names:
            if name.casefold() == wanted.casefold():
                return name
        raise InputError(f"{path}: has no sheet {wanted!r}; it has {listing(workbook.sheet_names)}")
    names = [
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
