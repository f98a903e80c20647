"""Numbers as loggers, spreadsheets and people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

from gearwarden.kernels.units import find_unit

Cell = str | float

_MISSING = {"", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a.", "nan", "null", "none"}
MISSING_SPELLINGS = ["", "NA", "N/A", "n/a", "NULL", "null", "#N/A", "-"]
_SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])")
_FLAGS = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,' ’]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.' ’]\d{3})+(,\d*)?"),
}
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

# Without a space or a decimal mark, "12A" or "3d" is likelier a name than a quantity.
_QUANTITY = re.compile(r"([^\w\s]?\d+(?:[.,]\d+)*(?:[eE][+-]?\d+)?)(\s*)([^\d\s.,].{0,11})")


class AmbiguousNumber(ValueError):
    pass


def _tidy(cell: str) -> str:
    text = cell.strip().lower()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").removeprefix("±")
    if len(text) > 1 and text[-1] == "-" and text[-2].isdigit():
        return "-" + text[:-1]
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1]
    return text


def is_blank(cell: Cell) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_missing(cell: Cell) -> bool:
    if not isinstance(cell, str):
        return False
    text = cell.strip().lower()
    return text in _MISSING or bool(_SPREADSHEET_ERROR.fullmatch(text))


def is_number(cell: Cell) -> bool:
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return True
    try:
        return not math.isnan(parse_number(cell, None))
    except ValueError as error:
        return isinstance(error, AmbiguousNumber)


def split_quantity(cell: Cell) -> tuple[str, str] | None:
    """The number and the unit in "0.3 g"."""
    found = _QUANTITY.fullmatch(cell.strip()) if isinstance(cell, str) else None
    if not found or (found[1].isdigit() and not found[2] and found[3].isalpha()):
        return None
    return (found[1], found[3]) if find_unit(found[3]) and is_number(found[1]) else None


def is_measurement(cell: Cell) -> bool:
    return is_number(cell) or split_quantity(cell) is not None


def parse_number(cell: Cell, decimal: str | None) -> float:
    """NaN for a missing value. `decimal` settles only what could be read both ways: 1,234."""
    if not isinstance(cell, str):
        return cell
    if decimal != "," and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    if is_missing(cell):
        return math.nan
    text = _tidy(cell)
    if _EITHER_WAY.fullmatch(text):
        if decimal is None and "," in text:
            raise AmbiguousNumber
        if decimal and decimal not in text:
            return float(re.sub("[.,]", "", text))
    if _NUMBER.fullmatch(text) or text.lstrip("+-") in ("inf", "infinity"):
        return float(text.replace(",", "."))
    for mark, grouped in _GROUPED.items():
        if grouped.fullmatch(text):
            return float(re.sub(rf"[^\d{mark}+-]", "", text).replace(",", "."))
    if text in _FLAGS:
        return _FLAGS[text]
    raise ValueError


def decimal_mark(cells: Iterable[Cell]) -> str | None:
    """The mark shown by the first cell that can be read only one way."""
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            text = _tidy(cell)
            if _EITHER_WAY.fullmatch(text):
                continue
            if _NUMBER.fullmatch(text):
                return "," if "," in text else "."
            for mark, grouped in _GROUPED.items():
                if grouped.fullmatch(text):
                    return mark
    return None
