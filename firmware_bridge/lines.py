"""Lines of text, as a sketch prints them, to blocks of a machine's channels. No I/O."""

import re
from collections.abc import Sequence

import numpy as np

from gearwarden.firmware_bridge.channels import find_label, pick_columns, unit_factors
from gearwarden.firmware_bridge.line_labels import MAX_LABEL, Field, describe_sample
from gearwarden.firmware_bridge.line_patterns import MAX_LINE_BYTES, Line, PatternFollower, Rows
from gearwarden.firmware_bridge.source import Block, SourceError, StreamInfo
from gearwarden.kernels.units import find_unit

_LINE_END = re.compile(rb"[\r\n]")
_BRACKETED_UNIT = re.compile(r"[(\[]([^()\[\]]+)[)\]][\"'\s:=]*$")
_SPOILT = b"\xff"  # no sample looks like this


class LineDecoder(PatternFollower):
    def __init__(self, stream: StreamInfo, columns: Sequence[str | int] = ()) -> None:
        super().__init__()
        self.problem = ""  # why the latest bytes gave no samples
        self._stream, self._columns = stream, columns
        self._header: list[str] = []
        self._picks: list[int] = []
        self._conversion: tuple[Rows, Rows] | None = None  # scales and offsets
        self._blocks: list[Block] = []
        self.restart(mid_line=False)
        self.feed(b"\n")  # compile before the port is open

    def restart(self, mid_line: bool) -> None:
        """Begin on a new connection. The header is kept: the board may not print it again."""
        self._tail = b""
        self._cut_line = mid_line
        self._refusal = ""
        self.forget_lines()

    def feed(self, received: bytes) -> list[Block]:
        data = self._whole_lines(self._tail + received)
        if data and not self.parse(data) and not (self.pattern or self.problem) and data.strip():
            self.problem = (
                f"only comments arrive, such as {_shown(data.strip().splitlines()[-1])}; "
                "print each sample without the # in front"
            )
        blocks, self._blocks = self._blocks, []
        return blocks

    def take(self, rows: Rows, gap: bool) -> None:
        samples = rows.take(self._picks, 1)
        if self._conversion:
            samples = samples * self._conversion[0] + self._conversion[1]
        self._blocks.append(Block(samples, self._stream.sample_rate, gap))
        self.problem = self._refusal = ""

    def pass_over(self, line: Line) -> None:
        self.problem = self._refusal or (
            f"lines arrive that are not samples, such as {_shown(line.text)}; check `baud`, and "
            "that the numbers of a sample stand apart, as in 0.01,0.02,1.00"
        )
        if not len(line.values):
            self._note_header(line.text)

    def accepts(self, lines: Sequence[Line], is_trusted: bool) -> bool:
        fields = describe_sample([line.parts() for line in lines])
        if not (is_trusted or lines[0].is_bare or self._is_plainly_a_row(fields)):
            return False
        try:
            picks = self._pick(lines, fields)
            self._conversion = self._find_conversion([fields[pick].unit for pick in picks])
        except SourceError as error:
            shown = _shown(max(lines, key=lambda line: len(line.values)).text)
            self.problem = self._refusal = f"lines such as {shown} give no samples: {error}"
            return False
        self._picks = picks
        return True

    def _is_plainly_a_row(self, fields: list[Field]) -> bool:
        """Slow values may come once a minute, so a line that names them all need not wait."""
        labels = [field.label.casefold() for field in fields]
        is_named = all(name.casefold() in labels for name in self._wanted_names())
        return self._stream.sample_rate is None and is_named and bool(self._wanted_names())

    def _pick(self, lines: Sequence[Line], fields: list[Field]) -> list[int]:
        wanted = {name.casefold() for name in self._wanted_names()}
        labels = [f.label if f.label.casefold() in wanted else f.name for f in fields]
        has_positions = any(isinstance(column, int) for column in self._columns)
        if self._names_all(labels) and not (has_positions and lines[1:]):
            return pick_columns(labels, self._stream.names, self._columns)
        # Position counts only within one line: which line comes first depends on when we join.
        valued = [line for line in lines if len(line.values)]
        chosen = [line for line in valued if line.is_bare] if valued[1:] else valued
        if len(chosen) != 1:
            raise SourceError(
                f"each sample takes {len(lines)} lines, with the labels "
                f"{[field.label[-40:] for field in fields]}; set `columns` to those of the channels"
            )
        place = next(i for i, line in enumerate(lines) if line is chosen[0])
        first, width = sum(len(line.values) for line in lines[:place]), len(chosen[0].values)
        has_header = len(self._header) == width
        labels = self._header if has_header else labels[first : first + width]
        picks = pick_columns(labels, self._stream.names, self._columns)
        if has_header:
            self._check_header_units([labels[pick] for pick in picks])
        return [first + pick for pick in picks]

    def _find_conversion(self, printed: list[str]) -> tuple[Rows, Rows] | None:
        """A unit on every line is converted. One that we do not know leaves its value as it is."""
        ours = [unit if find_unit(unit) else "" for unit in self._stream.units]
        scales, offsets = unit_factors(printed, ours, self._stream.names)
        return (scales, offsets) if np.any(scales != 1) or offsets.any() else None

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

    def _check_header_units(self, labels: list[str]) -> None:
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
            self._header = cells
            self.change_heading()

    def _names_all(self, labels: list[str]) -> bool:
        names = self._wanted_names()
        return bool(names) and all(find_label(name, labels) is not None for name in names)

    def _wanted_names(self) -> list[str]:
        return [name for name in self._columns or self._stream.names if isinstance(name, str)]


def _shown(line: bytes) -> str:
    return ascii(line[:80].decode("ascii", "replace"))
