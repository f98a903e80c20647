import json
import subprocess
import sys

import pytest

from benchmarks import __main__ as command
from benchmarks.timing import Race, run_race, within
from gearwarden.tools.commands import bench
from support import gearwarden


def test_a_race_whose_answers_differ_is_not_timed():
    with pytest.raises(SystemExit, match="peer gives another answer"):
        run_race(Race("work", lambda: 1.0, {"peer": lambda: 1.1}, 2, within(0.01)))


def test_the_command_prints_a_chosen_table():
    options = ["indicators", "--no-write", "--no-generic"]
    lines = subprocess.check_output(
        [*command.COMMAND, *options], cwd=command.PAGE.parents[1], text=True
    ).splitlines()
    assert sum(line.startswith("| 20 indicators") and "NumPy" in line for line in lines) == 3


def test_every_table_has_its_place_in_the_docs():
    page = command.PAGE.read_text()
    assert all(f"<!-- {name} -->" in page for name in [*command.RACES, *command.FIGURES])


def test_bench_runs_the_agent_and_gives_a_capacity():
    script = (
        "from gearwarden.tools import cli; from gearwarden.tools.commands import bench\n"
        "bench.SECONDS = 6\n"
        "raise SystemExit(cli.main(['bench', '--rate', '4000', '--channels', '2', '--json']))"
    )
    found = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    machines, share = found["machines"], found["cpu_share_per_machine"]
    assert found["channels"] == 2 * machines
    assert share > 0 and found["first_machine_mb"] > 0
    # Which limit holds depends on the computer, but the capacity must follow from it.
    by_processor = bench.USABLE_CPU / share
    assert machines <= min(1.01 * by_processor, bench.MOST_MONITORS)
    if found["limited_by"] == "the processor":
        assert machines > 0.99 * by_processor - 1
    elif found["limited_by"] == "the most monitors of one agent":
        assert machines == bench.MOST_MONITORS


def test_bench_refuses_a_rate_out_of_range():
    assert "--rate must be from" in gearwarden("bench", "--rate", 0, status=2).stderr
