"""Recordings through the agent's own pipeline."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import structs

from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.events import Event, Reading
from gearwarden.models.machine.description import Machine
from gearwarden.models.pipeline import OnWindow, Pipeline
from gearwarden.tools.recordings.history import read_history
from gearwarden.tools.recordings.stream import DamagedRecording

log = logging.getLogger(__name__)


def score_recordings(
    model: Model,
    paths: Sequence[Path],
    machine: Machine | None = None,
    on_damage: Callable[[DamagedRecording], None] | None = None,
    on_window: OnWindow | None = None,
) -> Iterator[tuple[Path, Reading]]:
    """One history: alarm state carries from file to file, and windows do not.

    `machine` stands in for the model's own machine file, as the agent's does.
    """
    machine = model.fitted_to(machine or model.machine, None)
    pipeline = Pipeline(machine, model, model.sample_rate, origin="", on_window=on_window)
    unjudged: dict[Path, None] = {}
    ids: dict[str, str] = {}
    judged = False
    for path, first, chunk in read_history(machine, model.sample_rate, paths, "scoring", on_damage):
        if first:
            pipeline.begin_recording()
            unjudged[path] = None
        time = chunk.time if chunk.times is None else chunk.times
        for reading in pipeline.feed(chunk.samples, time, chunk.gap):
            judged = True
            unjudged.pop(path, None)
            reading.events = [_placed(event, path, ids) for event in reading.events]
            yield path, reading
    if unjudged:
        more = f" and {len(unjudged) - 1} more" if len(unjudged) > 1 else ""
        message = (
            f"{next(iter(unjudged))}{more}: not judged, since no unbroken stretch fills the "
            f"model's window of {machine.window_seconds():g} s"
        )
        if not judged:
            raise InputError(message)
        log.warning(message)


def _placed(event: Event, path: Path, ids: dict[str, str]) -> Event:
    """With its file, and an id from its content: the same again only for the same finding."""
    evidence = event.evidence
    if "raised_by" in evidence:
        evidence = evidence | {"raised_by": ids[evidence["raised_by"]]}
    placed = structs.replace(event, recording=str(path), evidence=evidence)
    ids[event.id] = hashlib.sha256(repr(placed).encode()).hexdigest()[:16]
    return structs.replace(placed, id=ids[event.id])
