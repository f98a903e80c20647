"""Sensors whose own clock is off, timed on a clock that the test moves."""

import numpy as np
import pytest

from gearwarden.firmware_bridge.source import Block, Source, SourceError, StreamInfo
from gearwarden.firmware_bridge.timed_source import TimedSource
from support.rigs import source_from


class Sensor(Source):
    """Samples at `real`. Each read ends late by `delay()`, with what had come before that."""

    def __init__(self, real, stated=3200.0, delay=lambda: 0.0, loses=lambda: False):
        super().__init__(StreamInfo(stated, ("x",), ("g",)), "port")
        self.real, self.delay, self.loses = real, delay, loses
        self.sampled = self.now = 0.0
        self.count, self.breaks_at = 0, np.inf
        self.timed = TimedSource(self, lambda: self.now)

    def open(self):
        pass

    def close(self):
        pass

    def read(self, wanted=1):
        if self.now > self.breaks_at:
            raise SourceError("unplugged")
        gap = self.loses()
        self.sampled += 0.03 * gap
        count = max(wanted, round((self.now - self.sampled) * self.real))
        self.sampled += count / self.real
        self.now = max(self.now, self.sampled + self.delay())
        self.count += count
        samples = np.arange(self.count - count, self.count, dtype=float)[:, None]
        return Block(samples, self.stream.sample_rate, gap)

    def blocks(self, until):
        blocks = []
        while self.now < until or self.timed.is_holding_back():
            blocks += filter(None, [self.timed.read(1000)])
        return blocks


def rates(blocks):
    return list(dict.fromkeys(block.sample_rate for block in blocks))


@pytest.mark.parametrize("seed", range(20))
def test_the_real_rate_is_used_from_the_first_sample_despite_delays_and_gaps(seed):
    rng = np.random.default_rng(seed)
    real = 3200 * (1 + rng.choice([-1, 1]) * rng.uniform(0.01, 0.3))
    sensor = Sensor(
        real,
        delay=lambda: rng.uniform(0, 0.016) + 0.2 * (rng.random() < 0.03),
        loses=lambda: rng.random() < 0.01 * (seed % 2),
    )
    blocks = sensor.blocks(200)
    assert rates(blocks) == [pytest.approx(real, rel=0.005)]
    np.testing.assert_array_equal(np.vstack([b.samples for b in blocks])[:, 0], range(sensor.count))


@pytest.mark.parametrize("real", [3200, 3204, 32_000, 320])
def test_a_right_rate_stays_and_so_does_that_of_a_replay(real):
    assert rates(Sensor(real).blocks(10)) == [3200]


def test_a_rate_that_could_not_be_timed_at_first_is_found_later():
    rng = np.random.default_rng(0)
    sensor = Sensor(3086, delay=lambda: rng.uniform(0, 0.4) * (sensor.now < 10))
    assert rates(sensor.blocks(200)) == [3200, 3086]


def test_samples_that_were_held_back_come_before_a_failure():
    sensor = Sensor(3086)
    sensor.breaks_at = 1
    count = 0
    with pytest.raises(SourceError, match="unplugged"):
        while True:
            count += len(block.samples) if (block := sensor.timed.read()) else 0
    assert count == sensor.count


@pytest.mark.parametrize(
    "table",
    [
        {"type": "serial-text", "port": "p"},
        {"type": "iio", "device": "d"},
        {"type": "spi", "chip": "adxl345"},
    ],
)
def test_sources_with_a_nominal_rate_are_timed_unless_told_not_to_be(table):
    assert isinstance(source_from(table), TimedSource)
    assert not isinstance(source_from(table | {"measure_rate": False}), TimedSource)
