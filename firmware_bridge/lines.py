"""Lines of text, as a sketch prints them, to blocks. No I/O.

A stream's layout is the words of its lines and their count of numbers. A line with another
layout is a banner, a header or damage: it gives no sample, and marks a gap.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gearwarden.firmware_bridge.channels import find_label, pick_columns
from gearwarden.firmware_bridge.source import Block, SourceError, StreamInfo
from gearwarden.kernels.text_lines import parse_lines
from gearwarden.kernels.units import find_unit

MAX_LINE_BYTES = 4096
MAX_LABEL = 150
# "Rate: 800 Hz" looks like a sample. It takes this many lines alike to tell that they are.
LINES_TO_TRUST = 3
_LINE_END = re.compile(rb"[\r\n]")
_BRACKETED_UNIT = re.compile(r"[(\[]([^()\[\]]+)[)\]][\"'\s:=]*$")
_SPOILT = b"\xff"  # no sample looks like this

Layout = tuple[int, int]


class LineDecoder:
    def __init__(self, stream: StreamInfo, columns: Sequence[str | int] = ()) -> None:
        self.problem = ""  # why the latest bytes gave no samples
        self._stream, self._columns = stream, columns
        self._header: list[str] = []
        self.restart(mid_line=False)
        self.feed(b"\n")  # compile before the port is open

    def restart(self, mid_line: bool) -> None:
        """Begin on a new connection. The header is kept: the board may not print it again."""
        self._tail = b""
        self._cut_line = mid_line
        self._layout: Layout | None = None
        self._picks: list[int] = []
        self._candidate: Layout | None = None
        self._held: list[NDArray[np.float64]] = []
        self._gap = False

    def feed(self, received: bytes) -> list[Block]:
        data = self._whole_lines(self._tail + received)
        if not data:
            return []
        room = len(data) // 2 + 1
        values, starts = np.empty(room), np.empty(room, np.int32)
        runs = np.empty((room, 6), np.int64)
        run_count = parse_lines(np.frombuffer(data, np.uint8), values, starts, runs)
        blocks = []
        for words, width, lines, first, line_start, line_stop in runs[:run_count].tolist():
            stop = first + lines * width
            rows = values[first:stop].reshape(lines, width)
            if (words, width) != self._layout:
                self._gap |= self._layout is not None
                line = data[line_start:line_stop][:MAX_LINE_BYTES]
                places = starts[stop - width : stop] - line_start
                if not self._consider((words, width), rows, line, places):
                    continue
                rows = np.concatenate(self._held)
            blocks.append(Block(rows.take(self._picks, 1), self._stream.sample_rate, self._gap))
            self._gap, self._candidate, self._held, self.problem = False, None, [], ""
        return blocks

    def _whole_lines(self, data: bytes) -> bytes:
        if self._cut_line and (end := _LINE_END.search(data)):
            # "4,5,6" may be what is left of "1234,5,6".
            self._note_header(data[: end.start()][:MAX_LINE_BYTES])
            data, self._cut_line = data[end.start() :], False
        stop = data.rfind(b"\n") + 1
        stop = max(stop, data.rfind(b"\r", stop) + 1)
        self._tail = data[stop:]
        if len(self._tail) > MAX_LINE_BYTES:
            self._tail = _SPOILT
            self.problem = "bytes arrive but no line ends; check `baud` and `type`"
        return data[:stop]

    def _consider(
        self, layout: Layout, rows: NDArray[np.float64], line: bytes, starts: NDArray[np.int32]
    ) -> bool:
        """Hold rows of a layout that is not the stream's. True once it has become so."""
        words, width = layout
        if layout != self._candidate:
            self._candidate, self._held = layout, []
        text = line.decode("ascii", "replace")
        self.problem = f"lines arrive that are not samples, such as {text[:80]!a}"
        if not width:
            self._note_header(line)
            return False
        self._held.append(rows)
        trusted = sum(map(len, self._held)) >= LINES_TO_TRUST
        if not trusted and self._layout:
            return False
        bounds = pairwise([0, *starts.tolist()])
        labels = [line[start:stop].decode(errors="replace")[-MAX_LABEL:] for start, stop in bounds]
        if not (trusted or not words or self._names_all(labels)):
            return False
        if not self._names_all(labels) and len(self._header) == width:
            labels = self._header
        elif not words:
            labels = [""] * width
        try:
            picks = pick_columns(labels, self._stream.names, self._columns)
            self._check_units([labels[pick] for pick in picks])
        except SourceError as error:
            self.problem = f"{self.problem}: {error}"
            self._held = []
            return False
        self._layout, self._picks = layout, picks
        return True

    def _check_units(self, labels: list[str]) -> None:
        """Refused, not converted: on the next connection the header may not be seen."""
        for label, unit in zip(labels, self._stream.units, strict=True):
            stated = _BRACKETED_UNIT.search(label)
            ours, theirs = find_unit(unit), stated and find_unit(stated[1])
            if ours and theirs and ours != theirs:
                raise SourceError(
                    f"{label.strip()!a} is not in {unit}; change the machine file, or set `scale`"
                )

    def _note_header(self, line: bytes) -> None:
        text = line.decode(errors="replace").strip()
        delimited = re.split(r"[,;\t|]", text.rstrip(",;|"))
        cells = [cell[-MAX_LABEL:] for cell in (delimited if delimited[1:] else text.split())]
        named = any(find_label(name, cells) is not None for name in self._wanted_names())
        # "Calibrating x" is a banner.
        if cells != self._header and (self._names_all(cells) or (named and delimited[1:])):
            self._header, self._layout = cells, None

    def _names_all(self, labels: list[str]) -> bool:
        names = self._wanted_names()
        return bool(names) and all(find_label(name, labels) is not None for name in names)

    def _wanted_names(self) -> list[str]:
        return [name for name in self._columns or self._stream.names if isinstance(name, str)]
