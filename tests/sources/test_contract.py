"""What every source must do."""

import threading
from contextlib import closing

import numpy as np
import pytest

from gearwarden.firmware_bridge import supervisor
from gearwarden.firmware_bridge.source import Block, SourceError, StreamInfo
from gearwarden.firmware_bridge.supervisor import Notice, Supervisor
from support.broker import wait_for
from support.rigs import NAMES, RIGS, WAVEFORM_RIGS, G

every_source = pytest.mark.parametrize("kind", RIGS)
every_waveform = pytest.mark.parametrize("kind", WAVEFORM_RIGS)


def read(source, count):
    blocks = []

    def enough():
        blocks.extend(filter(None, [source.read()]))
        return sum(len(block.samples) for block in blocks) >= count

    wait_for(enough)
    return blocks


def numbers(blocks, rig):
    return np.concatenate([block.samples for block in blocks]) / G / rig.step


@every_source
def test_blocks_come_in_the_machines_order_and_units_at_the_real_rate(make_rig, kind):
    rig = make_rig(kind)
    rig.plug()
    with closing(rig.source()) as source:
        source.open()
        rig.send(50)
        blocks = read(source, 5 if rig.telemetry else 50)
    for block in blocks:
        assert block.samples.flags.c_contiguous
        assert block.samples.dtype in (np.float32, np.float64)
        assert block.sample_rate == pytest.approx(rig.rate)
        assert not block.gap
    first = np.full(5, 7) if rig.telemetry else np.arange(50)
    np.testing.assert_allclose(numbers(blocks, rig), first[:, None] + [0, 0.25], atol=1e-4)


@every_source
def test_a_missing_device_is_worth_another_try(make_rig, kind):
    rig = make_rig(kind)
    source = rig.source()
    source.close()
    with pytest.raises(SourceError) as refusal:
        source.open()
    assert refusal.value.retry
    assert source.place in str(refusal.value)
    source.close()
    source.close()


@every_waveform
def test_a_quiet_device_does_not_hold_up_a_read(make_rig, kind):
    rig = make_rig(kind)
    rig.plug()
    with closing(rig.source()) as source:
        source.open()
        assert source.read(10**9) is None


@every_waveform
def test_a_loss_is_a_gap_at_the_right_sample(make_rig, kind):
    rig = make_rig(kind)
    rig.plug()
    with closing(rig.source()) as source:
        source.open()
        rig.send(30)
        read(source, 30)
        rig.lose(100)
        rig.send(30)
        blocks = read(source, 30)
    assert [block.gap for block in blocks] == [True] + [False] * (len(blocks) - 1)
    np.testing.assert_allclose(numbers(blocks, rig)[:, 0], np.arange(130, 160), atol=1e-3)


@every_source
def test_a_device_is_waited_for_and_survives_unplugging(make_rig, kind, monkeypatch):
    monkeypatch.setattr(supervisor, "SILENCE_SECONDS", 1.0)
    monkeypatch.setattr(supervisor, "RETRY_SECONDS", 0.02)
    monkeypatch.setattr(supervisor, "CHATTER_SECONDS", 0)  # a busy computer adds silences
    rig = make_rig(kind)
    watched = Supervisor(rig.source(), silence=0.3)
    items, stop = [], threading.Event()
    thread = threading.Thread(target=lambda: [items.append(item) for item in watched.run(stop)])

    def silent():
        notices = [i for i in items if isinstance(i, Notice) and i.alarm == "silence"]
        return notices and notices[-1].severity == "warning"

    def first_block():
        rig.send(5)
        return next((item for item in items if isinstance(item, Block)), None)

    thread.start()
    try:
        wait_for(silent)
        rig.plug()
        assert not wait_for(first_block).gap
        assert StreamInfo(rig.rate, NAMES, ("m/s^2",) * 2) in items
        assert Notice("silence", None) in items
        rig.unplug()
        wait_for(lambda: silent() and watched.last_error)
        items.clear()
        rig.plug()
        assert wait_for(first_block).gap
        assert Notice("silence", None) in items
    finally:
        stop.set()
        thread.join()
