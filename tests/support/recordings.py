"""Small machines and files for the readers' tests."""

import numpy as np

from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.stream import open_recording


def machine(*names, unit="g", columns=None, settings=None, **keys):
    columns = columns or [None] * len(names)
    channels = tuple(Channel(n, unit, column=c) for n, c in zip(names, columns, strict=True))
    return Machine("rig", channels, recording=RecordingSettings(**settings or {}), **keys)


def read(path, machine, rate=None):
    """The samples in one array, the rate, and the chunks."""
    recording = open_recording(path, machine, rate)
    chunks = list(recording.chunks())
    assert all(len(c.samples) and c.samples.flags.c_contiguous for c in chunks)
    return np.concatenate([c.samples for c in chunks]), recording.sample_rate, chunks


def gaps(chunks):
    starts = np.cumsum([0, *(len(chunk.samples) for chunk in chunks)])
    return [int(start) for start, chunk in zip(starts, chunks, strict=False) if chunk.gap]


def noise(rows=300, channels=2, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, channels)).round(4)
