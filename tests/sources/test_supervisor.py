"""The supervisor's judgements, on a clock that the test moves."""

import threading

import numpy as np
import pytest

from gearwarden.firmware_bridge.source import Block, Source, SourceError, StreamInfo
from gearwarden.firmware_bridge.supervisor import Notice, Supervisor


class Script(Source, threading.Event):
    """Plays (seconds that pass, what a read gives), and is its own stop event and clock."""

    def __init__(self, steps, rate=1000.0):
        Source.__init__(self, StreamInfo(rate, ("x",), ("g",)), "port", telemetry=rate is None)
        threading.Event.__init__(self)
        self.steps, self.now, self.opened, self.wanted = list(steps), 0.0, 0, []

    def open(self):
        self.opened += 1

    def close(self):
        pass

    def wait(self, seconds):
        self.now += seconds

    def read(self, wanted=1):
        self.wanted.append(wanted)
        seconds, result = self.steps.pop(0)
        self.now += seconds
        if not self.steps:
            self.set()
        if isinstance(result, SourceError):
            raise result
        if isinstance(result, int):
            return Block(np.zeros((result, 1)), self.stream.sample_rate)
        return result

    def play(self, **options):
        self.supervisor = Supervisor(self, clock=lambda: self.now, **options)
        self.items = list(self.supervisor.run(self))
        self.gaps = [item.gap for item in self.items if isinstance(item, Block)]
        changes, raised = [], {}
        for notice in (item for item in self.items if isinstance(item, Notice)):
            if raised.get(notice.alarm) != notice.severity:
                changes.append((notice.alarm, notice.severity))
            raised[notice.alarm] = notice.severity
        return changes


def flow(seconds, rate=1000):
    return [(0.25, rate // 4)] * round(4 * seconds)


def quiet(seconds):
    return [(0.25, None)] * round(4 * seconds)


def test_a_sound_stream_raises_nothing_though_it_is_delayed():
    script = Script([*flow(10, 1016), (1.5, 250), *[(0.0, 250)] * 5, *flow(20, 1016)])
    assert script.play(window=1) == []
    assert not any(script.gaps)
    assert script.supervisor.counters.measured_rate == pytest.approx(1016)


def test_a_pause_is_a_gap_and_a_hang_is_an_alarm_and_a_reopening():
    script = Script(flow(0.25) + quiet(1) + flow(0.25) + quiet(3) + flow(0.25))
    assert (script.play(), script.gaps, script.opened) == ([], [False, False, True], 1)
    script = Script(flow(0.25) + quiet(25) + flow(0.25))
    assert script.play() == [("silence", "warning"), ("silence", None)]
    assert (script.gaps, script.opened) == ([False, True], 3)


def test_a_board_that_keeps_hanging_does_not_call_people_out_each_time():
    script = Script((flow(2) + quiet(12)) * 100 + flow(31))
    assert script.play() == [("silence", "warning"), ("silence", None)] * 4


@pytest.mark.parametrize("real", [500, 8000])
def test_a_wrong_rate_is_info_and_the_samples_still_come(real):
    script = Script(flow(9, real) + flow(9))
    assert script.play(window=1) == [("rate", "info"), ("rate", None)]
    assert script.supervisor.counters.samples == 9 * (real + 1000)
    assert not any(script.gaps)


def test_a_short_failure_is_only_a_gap_and_a_hopeless_one_alarms_at_once():
    script = Script([*flow(0.25), (0, SourceError("unplugged")), *flow(0.25)])
    assert (script.play(), script.gaps) == ([], [False, True])
    script = Script([(0, SourceError("wrong unit", retry=False)), *flow(1)])
    assert script.play() == [("silence", "warning"), ("silence", None)]


def test_gaps_that_leave_no_whole_window_are_an_alarm():
    broken = [(0.25, Block(np.zeros((250, 1)), 1000.0, True, 1)) for _ in range(160)]
    script = Script(broken + flow(1))
    assert script.play(window=1) == [("gaps", "warning"), ("gaps", None)]
    assert script.supervisor.counters.lost == 160


def test_telemetry_is_judged_by_its_own_pace():
    rows = [*quiet(120), (0, 1)] * 3
    assert Script(rows, rate=None).play() == []
    assert Script(rows + quiet(700), rate=None).play() == [("silence", "warning")]


def test_telemetry_in_bursts_alarms_once_at_most():
    bursts = [(1, 1), (1, 1), *quiet(300)] * 4
    assert Script(bursts, rate=None).play() == [("silence", "warning"), ("silence", None)]


def test_one_sensor_of_several_that_stays_dead_is_an_alarm():
    script = Script([(1, 1)] * 80, rate=None)
    script.absent_part = lambda: "sensor 2 does not answer" if 5 < script.now < 60 else ""
    assert script.play() == [("no_answer", "warning"), ("no_answer", None)]


def test_reads_aim_at_the_end_of_the_window_counted_from_the_last_gap():
    after_gap = Block(np.zeros((100, 1)), 1000.0, gap=True)
    script = Script([(0, 300), (0, 900), (0, after_gap), (0, 1)])
    script.play(window=1)
    assert script.wanted[1:] == [700, 800, 900]


def test_a_new_rate_is_announced_before_its_samples():
    script = Script([(0, 10), (0, Block(np.zeros((5, 1)), 2000.0))])
    script.play()
    items = [item for item in script.items if not isinstance(item, Notice)]
    assert [(type(i), i.sample_rate) for i in items[2:]] == [(StreamInfo, 2000), (Block, 2000)]
    assert items[3].gap
