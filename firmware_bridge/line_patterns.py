"""Finds the samples in lines of text, live or saved. No I/O.

A line's shape is its words and its count of numbers. A stream's pattern is the shape of the line,
or the shapes of the lines, that make one sample. Any other line is a banner, a header or damage:
it gives no sample, and marks a gap.
"""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.text_lines import parse_lines

MAX_LINE_BYTES = 4096
MAX_LINES_A_SAMPLE = 16
# "Rate: 800 Hz" looks like a sample. It takes this many lines alike to tell that they are.
LINES_TO_TRUST = 3
_LATER_AXIS = re.compile(r"[yz]\W*$", re.IGNORECASE)

Rows = NDArray[np.float64]
Shape = tuple[int, int]  # a hash of the words, and the count of numbers


class Line(NamedTuple):
    shape: Shape
    values: Rows
    text: bytes
    starts: NDArray[np.int32]  # of its numbers, plus `offset`
    offset: int

    @property
    def is_bare(self) -> bool:
        """Numbers and no words."""
        return not self.shape[0]

    def parts(self) -> list[str]:
        """Its text, cut in front of each number."""
        cuts = pairwise([0, *(self.starts - self.offset).tolist(), len(self.text)])
        return [self.text[start:stop].decode(errors="replace") for start, stop in cuts]


class PatternFollower(ABC):
    """Learns the pattern and follows it. A subclass says which patterns it wants."""

    def __init__(self) -> None:
        self.forget_lines()

    def forget_lines(self) -> None:
        self.pattern: list[Shape] = []
        self._refused: list[Shape] = []
        self._recent: deque[Line] = deque(maxlen=2 * MAX_LINES_A_SAMPLE)
        self._unused = 0  # how many of the recent lines came after the last sample
        self._begun: list[Rows] = []
        self._gap = self._has_given = False

    @abstractmethod
    def accepts(self, lines: Sequence[Line], is_trusted: bool) -> bool:
        """Whether to follow these lines' pattern. One not yet trusted has been seen only once."""

    @abstractmethod
    def take(self, rows: Rows, gap: bool) -> None:
        """Samples of the pattern last accepted, with all their values."""

    @abstractmethod
    def pass_over(self, line: Line) -> None:
        """A line that does not fit the pattern."""

    def change_heading(self) -> None:
        """The same lines mean something else from here on."""
        self.pattern, self._refused = [], []

    def parse(self, data: bytes) -> int:
        """Takes whole lines. Returns 0 if all were blank or comments."""
        room = len(data) // 2 + 1
        values, starts = np.empty(room), np.empty(room, np.int32)
        runs = np.empty((room, 6), np.int64)
        run_count = parse_lines(np.frombuffer(data, np.uint8), values, starts, runs)
        for words, width, count, first, line_start, line_stop in runs[:run_count].tolist():
            shape, stop = (words, width), first + count * width
            rows = values[first:stop].reshape(count, width)
            text = data[line_start : min(line_stop, line_start + MAX_LINE_BYTES)]
            last = Line(shape, rows[-1], text, starts[stop - width : stop], line_start)
            for index in range(count):
                if self.pattern == [shape]:  # the usual case: all the rest at once
                    self._recent.extend([last] * min(count - index, 2))
                    self._give(rows[index:])
                    break
                self._follow(last if count == 1 else last._replace(values=rows[index]))
                if index > LINES_TO_TRUST and self.pattern != [shape]:
                    break  # refused, as the rest would be
        return run_count

    def _follow(self, line: Line) -> None:
        self._recent.append(line)
        self._unused += 1
        if self._fits(line):
            return
        self._gap |= self._has_given
        self.pass_over(line)
        repeated = self._repeated_lines()
        is_first = not (repeated or self.pattern) and line.shape[1] > 0
        lines = repeated or [line] * is_first
        shapes = [one.shape for one in lines]
        if not lines or shapes == self.pattern or sorted(shapes) == self._refused:
            return
        if self.accepts(lines, bool(repeated)):
            seen = 1 if is_first else max(LINES_TO_TRUST, 2 * len(lines))
            self.pattern, self._begun = shapes, []
            for held in list(self._recent)[-min(seen, self._unused) :]:
                self._fits(held)
        elif repeated:
            self._refused = sorted(shapes)

    def _fits(self, line: Line) -> bool:
        """Adds the line to the sample that is begun. A misfit spoils that sample."""
        if not self.pattern or line.shape != self.pattern[len(self._begun)]:
            self._begun = [line.values] if self.pattern[:1] == [line.shape] else []
            return False
        self._begun.append(line.values)
        if len(self._begun) == len(self.pattern):
            self._give(np.concatenate(self._begun)[None])
        return True

    def _give(self, rows: Rows) -> None:
        self.take(rows, self._gap)
        self._begun, self._unused, self._gap, self._has_given = [], 0, False, True

    def _repeated_lines(self) -> list[Line]:
        """One line that has just come three times, or several that have come twice."""
        lines = list(self._recent)
        shapes = [line.shape for line in lines]
        if shapes[-1][1] and shapes[-LINES_TO_TRUST:] == shapes[-1:] * LINES_TO_TRUST:
            return lines[-1:]
        for count in range(2, len(lines) // 2 + 1):
            cycle = shapes[-count:]
            if cycle == shapes[-2 * count : -count] and any(width for _, width in cycle):
                # Two like lines in a row are two samples, with a status line now and then.
                doubled = any(a == b and a[1] for a, b in pairwise([cycle[-1], *cycle]))
                return [] if doubled else _from_first_line(lines[-count:])
        return []


def _from_first_line(cycle: list[Line]) -> list[Line]:
    """Joined in the middle of a sample, we must not pair one sample's Z with the next one's X."""
    shapes = [line.shape for line in cycle]
    for start, line in enumerate(cycle):
        is_later_axis = line.shape[1] and _LATER_AXIS.search(line.parts()[0])
        if shapes.count(line.shape) == 1 and not is_later_axis:
            return cycle[start:] + cycle[:start]
    return cycle
