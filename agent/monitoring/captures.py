"""The signal around an alarm: a short ring of what came before, and what follows."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gearwarden.agent.host.files import atomically
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.protocol.waveform_file import TelemetryWriter, WaveformWriter
from gearwarden.models.machine.description import Machine

TELEMETRY_ROWS_BEFORE, TELEMETRY_ROWS_AFTER = 300, 10


@dataclass(slots=True)
class _Open:
    blocks: list[TimedBlock]
    wanted: int
    on_done: Callable[[list[TimedBlock]], None]


class Recorder:
    """No capture spans a gap in a waveform."""

    def __init__(self, rate: float | None, seconds_before: float, seconds_after: float) -> None:
        self._waveform = rate is not None
        self._before = round(seconds_before * rate) if rate else TELEMETRY_ROWS_BEFORE
        self._after = round(seconds_after * rate) if rate else TELEMETRY_ROWS_AFTER
        self._ring: deque[TimedBlock] = deque()
        self._held = 0
        self._open: list[_Open] = []

    @property
    def empty(self) -> bool:
        return not self._ring

    def add(self, block: TimedBlock) -> None:
        if block.gap and self._waveform:
            self.finish()
            self._ring.clear()
            self._held = 0
        self._ring.append(block)
        self._held += len(block.samples)
        while len(self._ring) > 1 and self._held - len(self._ring[0].samples) >= self._before:
            self._held -= len(self._ring.popleft().samples)
        for capture in list(self._open):
            capture.blocks.append(block)
            capture.wanted -= len(block.samples)
            if capture.wanted <= 0:
                self._open.remove(capture)
                capture.on_done(capture.blocks)

    def begin(self, on_done: Callable[[list[TimedBlock]], None], wait: bool = True) -> None:
        if wait and self._after:
            self._open.append(_Open(list(self._ring), self._after, on_done))
        else:
            on_done(list(self._ring))

    def finish(self) -> None:
        """Nothing more is coming: close every capture with what it has."""
        closing, self._open = self._open, []
        for capture in closing:
            capture.on_done(capture.blocks)


def suffix(machine: Machine) -> str:
    return ".csv" if machine.kind == "telemetry" else ".wav"


def save_blocks(
    path: Path, machine: Machine, rate: float | None, blocks: Sequence[TimedBlock]
) -> None:
    names, units = [c.name for c in machine.channels], [c.unit for c in machine.channels]
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as partial:
        if rate is None:
            with TelemetryWriter(partial, names, units) as rows:
                for block in blocks:
                    rows.write(block.samples, block.time)
        else:
            with WaveformWriter(
                partial,
                names,
                units,
                rate,
                blocks[0].time,
                held=blocks[0].held,
                most_steps=len(blocks),
            ) as waveform:
                for block in blocks:
                    waveform.write(block.samples)
