"""Each reader's speed, and `score` on a 2 GB WAV, a 2 GB CSV and 10,000 snapshots.

    PYTHONPATH=tests python tests/long/readers.py [speed] [wav] [csv] [snapshots]

Needs 2 GB of temporary disk. Times are CPU seconds.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from gearwarden.tools.recordings.stream import open_recording
from support import GEARWARDEN, gearwarden
from support.recording_writers import WRITERS
from support.recordings import machine, noise

RATE = 48_000
MACHINE = 'name = "rig"\n' + "".join(f'[[channel]]\nname = "{n}"\nunit = "g"\n' for n in "abcd")
SIGNAL = (noise(20 * RATE, 4) + np.sin(np.arange(20 * RATE) / 7)[:, None]).astype(np.float32)


def speed(folder):
    print("file        million samples a second   ms for 2,048 rows")
    for name, write in WRITERS.items():
        best = []
        for rows in (50_000 if name.endswith(("xlsx", "lvm", "uff")) else 1_000_000, 2048):
            write(folder / name, noise(rows), 2048)
            times = []
            for _ in range(3):
                start = time.process_time()
                blocks = open_recording(folder / name, machine("a", "b")).blocks()
                assert sum(len(block.samples) for block in blocks) == rows
                times.append(time.process_time() - start)
            best.append((rows, min(times)))
            (folder / name).unlink()
        print(f"{name:12}{2e-6 * best[0][0] / best[0][1]:24.1f}{1e3 * best[1][1]:20.1f}")


def score(folder, recording, window=1.0):
    (folder / "rig.toml").write_text(f"window = {window}\n{MACHINE}")
    soundfile.write(folder / "healthy.wav", SIGNAL, RATE, "FLOAT")
    gearwarden("train", folder / "rig.toml", folder / "healthy.wav", "-o", folder / "rig.gwm")
    gearwarden("score", folder / "rig.gwm", folder / "healthy.wav")  # compiles the kernels
    # A child's peak memory starts from its parent's, so a small process stands between us.
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(f'{used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 1024:.0f} MB')"
    )
    print(f"\n{recording.name}:", flush=True)
    command = [sys.executable, "-c", watcher, *GEARWARDEN, "score", folder / "rig.gwm", recording]
    subprocess.run(command, check=True, env=os.environ | {"TQDM_DISABLE": "1"})


def wav(folder):
    with soundfile.SoundFile(folder / "2GB.wav", "w", RATE, 4, "FLOAT") as file:
        for _ in range(2_000_000_000 // SIGNAL.nbytes + 1):
            file.write(SIGNAL)
    score(folder, folder / "2GB.wav")


def csv(folder):
    """With a time column, whose whole seconds are filled in for each copy of one second."""
    rows = enumerate(SIGNAL[:RATE].tolist())
    second = "".join(
        f"@{f'{i / RATE:.7f}'[1:]},{a:.5f},{b:.5f},{c:.5f},{d:.5f}\n" for i, (a, b, c, d) in rows
    )
    with (folder / "2GB.csv").open("w") as file:
        file.write("time,a,b,c,d\n")
        for count in range(2_000_000_000 // len(second)):
            file.write(second.replace("@", str(count)))
    score(folder, folder / "2GB.csv")


def snapshots(folder):
    (folder / "10000 snapshots").mkdir()
    for i in range(10_000):
        start = i % 200 * 4800
        path = folder / f"10000 snapshots/{1_767_600_000 + 600 * i}.wav"
        soundfile.write(path, SIGNAL[start : start + 4800], RATE, "FLOAT")
        if i == 7777:
            path.write_bytes(path.read_bytes()[:5000])
    score(folder, folder / "10000 snapshots", window=0.1)


for case in (speed, wav, csv, snapshots):
    if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as temporary:
            case(Path(temporary))
