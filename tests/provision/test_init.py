import json
import re

import pytest

from gearwarden.agent.config import load_agent, load_machines
from gearwarden.agent.monitoring.acquisition import Acquisition
from gearwarden.tools import cli
from gearwarden.tools.setup.starter import MACHINES, STARTERS


@pytest.mark.parametrize(
    "options",
    [
        *(f"--source {source}" for source in STARTERS),
        *(f"--machine {kind} --source {source}" for kind in MACHINES for source in MACHINES[kind]),
    ],
)
def test_the_files_load_as_written_and_with_every_option_taken(tmp_path, options):
    assert cli.main(["init", str(tmp_path), *options.split(), "--name", "Presse 3"]) == 0
    for _ in range(2):
        config = load_agent(tmp_path / "agent.toml")
        (machine,) = load_machines(config)
        assert machine.name == "Presse 3"
        Acquisition(machine, config.monitors[0].source)  # refuses settings that do not fit
        for path in tmp_path.iterdir():
            path.write_text(re.sub(r"(?m)^#(?=\S)", "", path.read_text()))
    assert config.mqtt and config.monitors[0].model


@pytest.mark.parametrize(
    ("kind", "fault"),
    [("pump", "vane_pass"), ("belt-fan", "belt"), ("gearbox", "gear_local")],
)
def test_each_machine_can_be_simulated_and_inspected_as_written(tmp_path, capsys, kind, fault):
    assert cli.main(["init", str(tmp_path), "--machine", kind, "--source", "mcc172"]) == 0
    machine, recording = str(tmp_path / f"{kind}.toml"), str(tmp_path / "x.wav")
    cli.main(["simulate", machine, "-o", recording, "--seconds", "8", "--fault", fault])
    capsys.readouterr()
    cli.main(["inspect", machine, recording, "--json"])
    assert [one["fault"] for one in json.loads(capsys.readouterr().out)["findings"]] == [fault]


def test_a_source_that_cannot_feed_the_machine_is_refused(tmp_path, capsys):
    assert cli.main(["init", str(tmp_path), "--machine", "motor-current", "--source", "spi"]) == 2
    assert "mcc172" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "agent.toml").write_text("mine")
    assert cli.main(["init", str(tmp_path)]) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_port_stays_text_and_a_name_stays_in_its_folder(tmp_path):
    assert cli.main(["init", str(tmp_path), "--name", "../up"]) == 2
    assert cli.main(["init", str(tmp_path), "--port", '/dev/"$name\\']) == 0
    assert load_agent(tmp_path / "agent.toml").monitors[0].source.port == '/dev/"$name\\'
