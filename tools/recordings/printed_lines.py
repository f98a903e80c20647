"""Tells what a sketch printed from a table."""

import re

from gearwarden.kernels.units import find_unit

# "Accel X: 0.1" at the start of a line, or "x 0.1, y 0.2" anywhere in it.
_PRINTED = re.compile(
    r"""^[\W\d]*(?:ms\W+)?[a-z][\w ()\[\]/^²°%"']*[:=][\s(\[]*[-+]?\d*\.?\d+(?![\d:])"""
    r"|(?<![a-z])[ag]?[xy][:= ] *[-+]?[\d.]+[^\d.]+[yz][:= ] *[-+]?\d",
    re.IGNORECASE,
)
_UNIT_AT_END = re.compile(r"\s*(?:[-+]?[\d.]+[,;\s]+){2,}[-+]?[\d.]+\s+([^\d\s]\S*)\s*")
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d[./]\d\d?[./]\d{4}|\d:\d\d:\d\d")


def is_serial_log(head: list[str]) -> bool:
    """Whether the lines say for themselves what their values are, with no header above them."""
    if not re.search(r"[a-df-zA-DF-Z]", "".join(head[-24:])):
        return False  # nothing but numbers, as in most tables
    lines = [line[:300] for line in head[-24:] if re.search(r"\d", line)]
    printed = list(filter(_is_printed, lines))
    if len(printed) < max(3, len(lines) / 2) or any(map(_DATE.search, printed)):
        return False
    # A short table may have more lines of settings than of data, but each of those differs.
    wordings = {re.sub(r"[-+\d.\s]", "", line) for line in printed}
    first = next(i for i, line in enumerate(head) if _is_printed(line[:300]))
    return 2 * len(wordings) <= len(printed) and not (
        first and _heads(head[first - 1], printed[-1])
    )


def _is_printed(line: str) -> bool:
    ending = _UNIT_AT_END.fullmatch(line)  # 0.1, 0.2, 9.8 m/s^2
    return bool(find_unit(ending[1]) if ending else _PRINTED.search(line))


def _heads(above: str, line: str) -> bool:
    is_aligned = any(0 < above.count(mark) == line.count(mark) for mark in ",;\t")
    return is_aligned and not re.search(r"[:=]", above)
