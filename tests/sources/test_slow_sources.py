"""A waveform and slow values from other sources, as one stream and in one file."""

import time
from contextlib import contextmanager
from itertools import repeat

import msgspec
import numpy as np
import pytest
import soundfile

from gearwarden.agent.monitoring.acquisition import Acquisition
from gearwarden.agent.monitoring.held_values import HeldValues
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.protocol.waveform_file import WaveformWriter
from gearwarden.firmware_bridge import supervisor
from gearwarden.firmware_bridge.config import SourceConfig
from gearwarden.firmware_bridge.source import StreamInfo
from gearwarden.firmware_bridge.supervisor import Notice
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.tools.recordings.stream import open_recording
from gearwarden.tools.setup.sensor_trial import last_items
from gearwarden.tools.simulator.player import PtyPlayer
from support.broker import DEADLINE, wait_for
from support.rigs import MqttRig

CHANNELS = (Channel("speed", "rpm", "speed"), Channel("x", "g"), Channel("run", "", "run"))
PUMP = Machine("pump", CHANNELS, window=0.1)
NOISE = np.random.default_rng(0).normal(size=(5000, 1))


def acquire(main, *slow):
    main, *slow = msgspec.convert([main, *slow], list[SourceConfig])
    return Acquisition(PUMP, main, slow)


@contextmanager
def running(acquisition):
    acquisition.start()
    try:
        yield
    finally:
        list(last_items(acquisition))


def test_slow_values_are_held_and_their_silence_is_not_the_waveforms(make_rig, monkeypatch):
    monkeypatch.setattr(supervisor, "SILENCE_SECONDS", DEADLINE)
    monkeypatch.setattr(supervisor, "CHATTER_SECONDS", 0)
    rig = make_rig(MqttRig)
    rig.plug()
    port = rig.folder / "port"
    drive = rig.table | {"value": [], "channels": ["run", "speed"], "silence": 1}
    acquisition, items = acquire({"type": "serial-binary", "port": str(port)}, drive), []

    def until(values, alarm, severity, message):
        def reached():
            if message:
                rig.publish(message() if callable(message) else message)
            items.extend(iter(lambda: acquisition.get(0), None))
            blocks = [item for item in items if isinstance(item, TimedBlock)]
            notices = [i.severity for i in items if isinstance(i, Notice) and i.alarm == alarm]
            held = blocks and np.allclose(blocks[-1].samples[:, [0, 2]], values, equal_nan=True)
            return held and notices[-1:] == [severity]

        wait_for(reached)

    with (
        PtyPlayer(repeat(NOISE), ["x"], ["g"], 1000, wire="frames", link=port),
        running(acquisition),
    ):
        until([1480, 1], "silence.run", None, {"speed": 1480, "run": True})
        until(np.nan, "silence.run", "warning", None)
        until(np.nan, "late.run", "warning", lambda: {"speed": 9, "run": 0, "ts": time.time() - 99})
        until([0, 0], "late.run", None, {"speed": 0, "run": False})
    assert StreamInfo(1000, ("speed", "x", "run"), ("rpm", "g", "")) in items
    notices = [item for item in items if isinstance(item, Notice)]
    assert {notice.alarm for notice in notices} <= acquisition.alarms
    assert not any(notice.severity for notice in notices if notice.alarm == "silence")
    assert all(np.isfinite(i.samples[:, 1]).all() for i in items if isinstance(i, TimedBlock))


def test_a_value_outlasts_one_missed_reply_but_not_a_dead_sensor():
    held, main = HeldValues(3, [2, 0]), np.ones((2, 1), np.float32)
    np.testing.assert_equal(held.beside(main, 0)[1], [np.nan, 1, np.nan])
    held.update([2, 0], np.array([5.0, 6.0]), now=0, stale_at=30)
    for now, expected in ((1, [6, 1, 5]), (3, [6, 1, 5]), (5, [np.nan, 1, 5])):
        held.update([2, 0], np.array([5.0, np.nan]), now, stale_at=now + 30)
        np.testing.assert_equal(held.beside(main, now)[1], expected)
    np.testing.assert_equal(held.beside(main, 36)[0], [np.nan, 1, np.nan])


@pytest.mark.parametrize(
    ("lists", "words"),
    [
        ([[]], "needs `channels`"),
        ([["sped"]], "no channel 'sped'"),
        ([["run"], ["run"]], "more than once"),
        ([["x"]], "cannot give the waveform"),
        ([["run"], ["speed"]], "same port"),
    ],
)
def test_channels_that_cannot_be_shared_are_refused(lists, words):
    slow = [{"type": "serial-text", "port": "b", "channels": names} for names in lists]
    with pytest.raises(InputError, match=words):
        acquire({"type": "serial-binary", "port": "a"}, *slow)


@pytest.mark.parametrize("seed", range(5))
def test_a_file_gives_held_values_back_exactly_and_hardly_grows(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a.wav"
    blocks = [
        np.column_stack([np.full(n, rng.uniform(900, 1500)), rng.normal(size=n), np.full(n, run)])
        for n, run in zip(rng.integers(1, 30_000, 30), rng.choice([0, 1, np.nan], 30), strict=True)
    ]
    names, units = ("speed", "x", "run"), ("rpm", "g", "")
    with WaveformWriter(path, names, units, 8000, 0, held=(0, 2), most_steps=30) as writer:
        for block in blocks:
            writer.write(block)
            assert soundfile.info(path).frames == writer.samples  # whole after every write
        assert not writer.room()
    samples = np.vstack([block.samples for block in open_recording(path, PUMP).blocks()])
    np.testing.assert_equal(samples, np.vstack(blocks).astype(np.float32))
    assert path.stat().st_size < 4 * len(samples) + 1000
    path.write_bytes(path.read_bytes().replace(b"gwst", b"junk", 1))
    with pytest.raises(InputError, match="slow channels are damaged"):
        open_recording(path, PUMP)
