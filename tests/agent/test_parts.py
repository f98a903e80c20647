"""The agent file, topics, trends and archives."""

import gzip
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gearwarden.agent.config import load_agent, load_machines
from gearwarden.agent.host.files import Archive, folder_name
from gearwarden.agent.host.state_folder import claim_state_folder
from gearwarden.agent.monitoring import trends
from gearwarden.agent.monitoring.trends import Summary, TrendLog
from gearwarden.agent.protocol.messages import machine_topic, parse_topic
from gearwarden.models.errors import InputError
from gearwarden.models.events import Reading
from support.gateway import Gateway, machine_text


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"url": "mqtt://ana:hunter2@plant"}, "mqtt: url must not hold a user or password"),
        ({"url": "http://plant"}, "mqtt: url must look like"),
        ({"url": "mqtt://plant:99999"}, "mqtt: Port out of range"),
        ({"url": "mqtt://plant", "mqtt": 'ca_file = "ca"'}, "need an mqtts"),
        ({"url": "mqtt://plant", "mqtt": 'username = "a"\npassword_file = "p"'}, "unencrypted"),
        ({"url": "mqtts://plant", "mqtt": 'password = "hunter2"'}, "mqtt: unknown key `password`"),
        ({"monitor": "baseline_hour = 1"}, "monitor 1: unknown key `baseline_hour`"),
        ({"source": 'type = "serial"'}, "'serial'; choose from serial-text, serial-binary, "),
        ({"source": ""}, "missing key `type`; choose from serial-text"),
        ({"device": "gw/1"}, "device: use letters"),
    ],
)
def test_a_wrong_agent_file_is_refused_with_its_place(tmp_path, settings, words):
    with pytest.raises(InputError, match=f"agent.toml: .*{words}") as refusal:
        load_agent(Gateway(tmp_path, model=False, **settings).file)
    assert "hunter2" not in str(refusal.value)


def test_single_brackets_around_monitor_are_explained(tmp_path):
    file = Gateway(tmp_path, model=False).file
    file.write_text(file.read_text().replace("[[monitor]]", "[monitor]"))
    with pytest.raises(InputError, match="double brackets"):
        load_agent(file)


def test_a_file_in_place_of_the_state_folder_is_refused(tmp_path):
    (tmp_path / "state").touch()
    with pytest.raises(InputError, match="state_dir cannot be a folder"):
        claim_state_folder(tmp_path / "state")


def test_drafts_left_by_a_power_cut_go_at_the_next_start(tmp_path):
    models = tmp_path / "machines/box/models"
    models.mkdir(parents=True)
    kept = {models / "a.gwm", tmp_path / "ledger.json"}
    for path in (*kept, models / ".b.gwm.7.part", tmp_path / ".ledger.json.7.part"):
        path.touch()
    claim_state_folder(tmp_path)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == kept


def test_two_machines_may_not_share_a_serial_port(tmp_path):
    file = Gateway(tmp_path, model=False).file
    (tmp_path / "fan.toml").write_text(machine_text("fan"))
    text = file.read_text()
    file.write_text(text + text[text.index("[[monitor]]") :].replace("box.toml", "fan.toml"))
    with pytest.raises(InputError, match="both 'box' and 'fan' name this port"):
        load_machines(load_agent(file))


def test_two_machines_may_not_share_a_name(tmp_path):
    file = Gateway(tmp_path, model=False).file
    file.write_text((text := file.read_text()) + text[text.index("[[monitor]]") :])
    with pytest.raises(InputError, match="'box' is already in use"):
        load_machines(load_agent(file))


@settings(derandomize=True)
@given(st.text(min_size=1, max_size=100))
def test_any_name_is_one_topic_level_and_one_folder(name):
    topic = machine_topic("gw", name, "event")
    assert parse_topic(topic) == ("gw", name, "event")
    assert topic.isprintable() and not set(topic) & set("+#")
    folder = folder_name(name)
    assert "/" not in folder and not folder.startswith(".") and len(folder.encode()) <= 100


def test_a_trend_describes_the_running_windows_and_holds_only_numbers():
    summary = Summary()
    for state, level in [("stopped", 0)] * 5 + [("running", 2), ("running", 4), ("running", 1e999)]:
        scores = {"rise": level}
        summary.add(Reading(time=0, seconds=0, state=state, anomalous=level > 3, scores=scores))
    fields = summary.fields()
    assert (fields["state"], fields["windows"], fields["abnormal_share"]) == ("running", 8, 0.25)
    assert (fields["scores"], fields["peak_scores"]) == ({"rise": 3}, {"rise": 4})


def test_trends_are_kept_for_their_days_and_survive_a_torn_line(tmp_path, monkeypatch):
    monkeypatch.setattr(trends, "KEPT_DAYS", 3)
    for number in range(21):
        TrendLog(tmp_path, 1e6, trend_seconds=43_200).append(str(number))
    *days, today = sorted(tmp_path.iterdir())
    kept = b"".join(gzip.decompress(day.read_bytes()) for day in days)
    assert kept.split() == [b"%d" % number for number in range(12, 20)]
    today.write_bytes(b"2")
    TrendLog(tmp_path, 1e6, trend_seconds=300).append("21")
    assert today.read_bytes() == b"2\n21\n"


def test_a_trend_is_kept_though_its_folder_was_deleted(tmp_path):
    log = TrendLog(tmp_path / "trends", 1e6, trend_seconds=300)
    log.append("1")
    shutil.rmtree(tmp_path / "trends")
    log.append("2")
    assert [path.read_text() for path in log.archive.files()] == ["2\n"]


def test_an_archive_drops_its_oldest_files_to_keep_its_budget(tmp_path):
    archive = Archive(tmp_path, 250, 100)
    paths = [archive.next_path(".wav") for _ in range(5)]
    for path in paths:
        path.write_bytes(bytes(100))
        archive.prune()
    assert archive.files() == paths[-2:]
    assert Archive(tmp_path, 250, 100).next_path("").name.startswith("000006-")


def test_giving_an_order_loads_no_kernels():
    code = "import sys, gearwarden.tools.remote.rollout; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
