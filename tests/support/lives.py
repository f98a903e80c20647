"""The public runs to failure, as arrays and as folders of snapshots."""

import tomllib
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from scipy.io import wavfile

from gearwarden.models.machine.description import Machine, load_machine
from support import shared


class Life(NamedTuple):
    name: str
    machine: Machine
    snapshots: np.ndarray  # (snapshot, channel, sample)
    rate: int
    every: int  # seconds
    train: int
    healthy: int


def cases(kind):
    return tomllib.loads(shared("data/cases.toml").read_text())[kind]


def lives(only=""):
    for case in cases("life"):
        if case.get("fails", True) and only in case["file"]:
            path = shared(f"data/{case['file']}")
            with np.load(path) as packed:
                snapshots = packed["counts"].astype(np.float32) * np.float32(packed["scale"])
            machine = load_machine(shared(f"data/{case['machine']}"))
            figures = (case[key] for key in ("rate", "every", "train", "healthy"))
            yield Life(path.stem, machine, snapshots.transpose(0, 2, 1), *figures)


def write_snapshots(life, numbers, folder):
    folder.mkdir()
    for number in numbers:
        taken = datetime(2026, 1, 5) + timedelta(seconds=number * life.every)
        wavfile.write(folder / f"{taken:%Y%m%d-%H%M%S}.wav", life.rate, life.snapshots[number].T)
    return folder
