"""Machines that run two minutes an hour, seen through one velocity sensor."""

import numpy as np
import pytest

from gearwarden.models.errors import InputError
from gearwarden.tools.training.telemetry.fit import fit_telemetry
from support import shared
from support.telemetry import SENSOR, bursts, described, watched

MACHINE = described(SENSOR)


@pytest.mark.parametrize(("step", "hours"), [(1, 2), (10, 6), (50, 30), (60, 24)])
@pytest.mark.parametrize("idle", [0, 0.05, 0.4])
def test_a_fault_calls_out_once_and_no_stop_clears_it(step, hours, idle):
    later = max(3, hours // 2)
    healthy, faulty = (bursts(later, step, level, idle, seed=1) for level in (1.8, 9))
    readings, events = watched(
        MACHINE, bursts(hours, step, idle=idle), np.vstack([healthy, faulty])
    )
    assert [(event.event, event.severity) for event in events] == [("raise", "warning")]
    assert events[0].seconds > len(healthy)
    assert np.mean([one.state == "stopped" for one in readings]) == pytest.approx(0.96, abs=0.01)


def test_a_repair_clears_it():
    rows = np.vstack([bursts(4, 10, 9), bursts(6, 10, seed=1)])
    events = watched(MACHINE, bursts(6, 10), rows)[1]
    assert [event.event for event in events] == ["raise", "clear"]


def test_too_few_runs_are_refused_and_idle_is_not_learned_in_their_place():
    with pytest.raises(InputError, match=r"steady running \(580 show the machine stopped\)"):
        fit_telemetry(MACHINE, bursts(10, 60))


def test_knocks_on_a_machine_that_never_stops_are_not_its_runs():
    rows = bursts(48, 60, level=1.2, idle=1.2)
    rows[::50, 0] *= 5
    assert fit_telemetry(MACHINE, rows).summary["rows"] == len(rows)


def test_the_longest_stop_is_kept():
    rows = bursts(24, 60)
    model = fit_telemetry(MACHINE, rows, times=60.0 * np.arange(len(rows)))
    assert model.longest_stop_seconds == 58 * 60


@pytest.mark.parametrize(("number", "idle"), [(1, 0.3), (2, 0.8)])
def test_a_factory_sensors_first_month_learns_running_alone(number, idle):
    path = shared(f"data/tables/field-velocity-{number}.csv")
    rows = np.genfromtxt(path, delimiter=",", skip_header=1, max_rows=2880)[:, 1:]
    machine = described(dict.fromkeys(("vx", "vy", "vz"), "mm/s") | {"temp": "°C"})
    assert fit_telemetry(machine, rows).channel_ranges(machine)["vz"].trained_low > idle
    readings, events = watched(machine, rows, rows)
    assert not events and np.mean([one.state == "stopped" for one in readings]) > 0.9
    worn = np.where(rows[:, [2]] > idle, rows * [3, 3, 3, 1], rows)
    assert watched(machine, rows, worn)[1]
