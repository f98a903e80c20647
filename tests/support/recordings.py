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
    """The samples in one array, the rate, and the blocks."""
    recording = open_recording(path, machine, rate)
    blocks = list(recording.blocks())
    assert all(len(c.samples) and c.samples.flags.c_contiguous for c in blocks)
    return np.concatenate([c.samples for c in blocks]), recording.sample_rate, blocks


def gaps(blocks):
    starts = np.cumsum([0, *(len(block.samples) for block in blocks)])
    return [int(start) for start, block in zip(starts, blocks, strict=False) if block.gap]


def noise(rows=300, channels=2, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, channels)).round(4)
