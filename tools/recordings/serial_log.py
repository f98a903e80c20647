"""What a sketch printed, saved to a file. It goes through the live stream's own parser."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gearwarden.firmware_bridge.line_labels import Field, describe_sample
from gearwarden.firmware_bridge.line_patterns import Line, PatternFollower, Rows, Shape
from gearwarden.tools.recordings.axes import seconds_in
from gearwarden.tools.recordings.contents import (
    Column,
    Contents,
    DamagedRecording,
    note,
    require_small,
    side_by_side,
)

_WHAT = "serial log"


@dataclass
class _Samples:
    fields: list[Field]
    blocks: list[Rows] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)
    count: int = 0


class _Collector(PatternFollower):
    """Keeps the samples of every pattern, since only the end shows which is the log's own."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[tuple[Shape, ...], _Samples] = {}
        self.stray = b""

    def accepts(self, lines: Sequence[Line], is_trusted: bool) -> bool:
        shapes = tuple(line.shape for line in lines)
        if is_trusted and shapes not in self.found:
            self.found[shapes] = _Samples(describe_sample([line.parts() for line in lines]))
        return is_trusted

    def take(self, rows: Rows, gap: bool) -> None:
        samples = self.found[tuple(self.pattern)]
        if gap and samples.count:
            samples.gaps.append(samples.count)
        samples.blocks.append(rows.copy())
        samples.count += len(rows)

    def pass_over(self, line: Line) -> None:
        self.stray = line.text


def open_serial_log(path: Path, blocks_of_lines: Iterator[str]) -> Contents:
    collector, size = _Collector(), 0
    for block in blocks_of_lines:
        size += len(block)
        require_small(path, size)
        collector.parse(block.encode() + b"\n")
    samples = max(collector.found.values(), key=lambda one: one.count, default=None)
    if not samples or not samples.count:
        shown = collector.stray[:80].decode(errors="replace")
        raise DamagedRecording(
            f"{path}: holds lines such as {shown!r}, but no three alike; "
            "print the same labels and as many numbers for every sample"
        )
    if others := sum(one.count for one in collector.found.values()) - samples.count:
        note(path, f"{others:,} samples that are printed another way are left out")
    values = np.concatenate(samples.blocks)
    return Contents(
        path,
        _WHAT,
        [_column(one, values[:, i]) for i, one in enumerate(samples.fields)],
        lambda positions: side_by_side([values[:, i] for i in positions], _WHAT, path),
        names_labels=True,
        gaps=samples.gaps,
    )


def _column(printed: Field, values: Rows) -> Column:
    is_nameless = not any(map(str.isalnum, printed.name))
    if is_nameless and seconds_in(printed.unit):  # "@ 5 ms"
        return Column("time", printed.unit, samples=len(values))
    if printed.name == "#":
        return Column(kind="text")
    name, label = (None, None) if is_nameless else (printed.name, printed.label)
    return Column(name, printed.unit or None, label=label, samples=len(values))
