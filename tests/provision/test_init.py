import re

import pytest

from gearwarden.agent.config import load_agent, load_machines
from gearwarden.agent.monitoring.acquisition import Acquisition
from gearwarden.tools import cli
from gearwarden.tools.setup.starter import STARTERS


@pytest.mark.parametrize("source", STARTERS)
def test_the_files_load_as_written_and_with_every_option_taken(tmp_path, source):
    assert cli.main(["init", str(tmp_path), "--source", source, "--name", "Presse 3"]) == 0
    for _ in range(2):
        config = load_agent(tmp_path / "agent.toml")
        (machine,) = load_machines(config)
        assert machine.name == "Presse 3"
        Acquisition(machine, config.monitors[0].source)  # refuses settings that do not fit
        for path in tmp_path.iterdir():
            path.write_text(re.sub(r"(?m)^#(?=\S)", "", path.read_text()))
    assert config.mqtt and config.monitors[0].model


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "agent.toml").write_text("mine")
    assert cli.main(["init", str(tmp_path)]) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_port_stays_text_and_a_name_stays_in_its_folder(tmp_path):
    assert cli.main(["init", str(tmp_path), "--name", "../up"]) == 2
    assert cli.main(["init", str(tmp_path), "--port", '/dev/"$name\\']) == 0
    assert load_agent(tmp_path / "agent.toml").monitors[0].source.port == '/dev/"$name\\'
