"""The SPI source and its reader process, against chips that are faked register by register."""

from contextlib import closing

import numpy as np
import pytest

from gearwarden.firmware_bridge.drivers.spi_chips import Adxl345, ChipError, Iis3dwb
from gearwarden.firmware_bridge.source import SourceError
from support.broker import wait_for
from support.rigs import AdxlRig, G, IisRig, source_from


@pytest.mark.parametrize(
    ("kind", "left_as"),
    [(AdxlRig, {0x2C: 0x0D, 0x2D: 0, 0x31: 0x09}), (IisRig, {0x10: 0, 0x12: 0x44, 0x13: 0x04})],
)
def test_range_and_axes_are_applied_and_the_chip_is_left_off(make_rig, kind, left_as):
    rig = make_rig(kind)
    rig.table |= {"range": 4, "columns": ["z", "x"]}
    rig.plug()
    with closing(rig.source()) as source:
        source.open()
        rig.deliver(np.array([[-9.0, 0.0]]) / rig.step)
        np.testing.assert_allclose(wait_for(source.read).samples / G, [[1, -4]], rtol=0.003)
        np.testing.assert_allclose(source.full_scale / G, [4, 4])
        with closing(rig.source()) as second, pytest.raises(SourceError, match="in use"):
            second.open()
        rig.lose(5)
        rig.send(1)
        assert wait_for(source.read).gap
        assert "overran 1 times" in source.hint()
    assert left_as.items() <= rig.registers().items()


def test_the_wrong_chip_is_named(make_rig):
    rig = make_rig(IisRig)
    rig.table["chip"] = "adxl345"
    rig.plug()
    with closing(rig.source()) as source, pytest.raises(SourceError, match="no ADXL345 answers"):
        source.open()


@pytest.mark.parametrize("clock_hz", [1_000_000, 10_000_000])
def test_a_bus_clock_that_cannot_work_is_refused(make_rig, clock_hz):
    table = make_rig(IisRig if clock_hz < 2e6 else AdxlRig).table
    with pytest.raises(SourceError, match="`clock_hz` must be from"):
        source_from(table | {"clock_hz": clock_hz})


def answering(*replies):
    replies = iter(replies)
    return lambda _: [0, *next(replies)]


def test_samples_around_an_overrun_during_the_read_are_not_joined():
    adxl = Adxl345(answering([3], [0, 11, *[1] * 6], [1, 11, *[2] * 6], [0, 11, *[3] * 6]))
    adxl._format = 11
    assert adxl.empty_fifo() == (bytes([2] * 6 + [3] * 6), True)
    assert Iis3dwb(answering([1, 0], [0x10, *[1] * 6], [0, 0x08])).empty_fifo() == (b"", True)


def test_garbled_words_are_not_taken_for_samples():
    with pytest.raises(ChipError, match="garbled"):
        Iis3dwb(answering([1, 0], [0x21, *[1] * 6])).empty_fifo()
