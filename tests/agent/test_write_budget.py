"""What is kept for `accept` fits the card's budget, whatever alarms and restarts there are."""

from types import SimpleNamespace

import numpy as np
import pytest

from gearwarden.agent.host import daily_writes
from gearwarden.agent.host.daily_writes import DailyWrites
from gearwarden.agent.lifecycle import snapshots
from gearwarden.agent.lifecycle.unusual_running import DAILY_BYTES, UnusualRunning
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.models.machine.description import parse_machine
from support.gateway import machine_text

HOUR, DAY = 3600, 86_400
AT_ONCE = SimpleNamespace(do=lambda chore: chore())


class Card:
    """A machine in alarm, on a clock that its blocks drive. Recordings are only counted."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.now, self.written = folder, 0, []
        monkeypatch.setattr(daily_writes, "time", SimpleNamespace(time=lambda: self.now))
        monkeypatch.setattr(snapshots, "save_blocks", self._save)

    def start(self, channels=4, rate=48_000):
        machine = parse_machine(machine_text(rate=rate, channels=channels, window=1), "box")
        writes = DailyWrites(self.folder / "written.json", AT_ONCE)
        self.kept = UnusualRunning(snapshots.Snapshots(self.folder / "unusual", AT_ONCE, writes))
        self.kept.begin_stream(machine, rate)
        self._block = TimedBlock(np.zeros((rate, channels), np.float32), 0, False)

    def alarm(self, seconds):
        self.kept.forget()
        for _ in range(seconds):
            self.now += 1
            self.kept.add(self._block, [], unusual=True)

    def _save(self, _path, _machine, _rate, blocks):
        self.written.append((self.now, sum(block.samples.nbytes for block in blocks)))


@pytest.fixture
def card(tmp_path, monkeypatch):
    return Card(tmp_path, monkeypatch)


@pytest.mark.parametrize(("channels", "rate"), [(1, 12_800), (4, 48_000), (8, 96_000)])
def test_no_24_hours_hold_more_than_the_allowance(card, channels, rate):
    chance = np.random.default_rng(channels)
    card.start(channels, rate)
    while card.now < 2 * DAY:
        if chance.random() < 0.5:
            card.start(channels, rate)
        card.alarm(chance.choice([30, 600, HOUR]))
    for start, _ in card.written:
        assert sum(size for at, size in card.written if start <= at <= start + DAY) <= DAILY_BYTES
    assert card.written[-1][0] > DAY


def test_one_alarm_is_kept_at_once_and_over_hours(card):
    card.start()
    card.alarm(30)
    assert card.kept.progress == 1
    card.now += 2 * DAY
    card.alarm(8 * HOUR)
    assert card.written[-1][0] > 2 * DAY + 4 * HOUR


def test_an_order_gets_enough_to_train_on_and_no_more(card):
    card.start()
    for _ in range(3):
        card.alarm(600)
    assert card.kept.progress == 0
    card.kept.wanted, before = True, len(card.written)
    card.alarm(HOUR)
    assert (card.kept.progress, len(card.written) - before) == (1, 10)


def test_a_damaged_count_starts_afresh(card):
    (card.folder / "written.json").write_text("{")
    card.start()
    card.alarm(30)
    assert card.kept.progress == 1
