"""Mosquitto, held to the limits of hosted brokers."""

import json

import pytest
from paho.mqtt.client import Client
from paho.mqtt.subscribeoptions import SubscribeOptions

from gearwarden.tools.cli import main
from gearwarden.tools.console import service
from gearwarden.tools.remote.keys import load_private_key
from support.broker import Broker, Subscriber, wait_for
from support.fleet import Reporter, console_here
from support.gateway import Gateway, machine_text

LIMITS = "allow_anonymous true\nmax_packet_size 131072\nallow_zero_length_clientid false"


@pytest.fixture
def hosted(tmp_path, monkeypatch):
    """It wants a client id, takes 128 KB at most, and gives a wildcard nothing retained."""
    subscribe = Client.subscribe

    def withholding(client, topics, qos=0):
        topics = topics if isinstance(topics, list) else [(topics, qos)]
        assert len(topics) <= 8
        options = [SubscribeOptions(qos, retainHandling=2 * ("+" in name)) for name, qos in topics]
        return subscribe(client, [(t[0], o) for t, o in zip(topics, options, strict=True)])

    monkeypatch.setattr(Client, "subscribe", withholding)
    monkeypatch.setattr(service, "FETCH_SECONDS", 0.1)
    with Broker(tmp_path / "broker", LIMITS) as broker:
        yield broker


def test_status_and_a_new_console_find_what_no_wildcard_is_given(tmp_path, hosted, capsys):
    fleet = [Reporter(f"gw-{i}") for i in range(50)]
    fleet[3].event(severity="danger")
    (tmp_path / "names").write_text("\n".join(each.device for each in fleet))
    with Subscriber(hosted.settings(), "unused", "sender") as sender:
        for message in (message for each in fleet for message in each.hello()):
            sender.publish(*message)
        for arguments, count in (
            ([], 0),
            (["gw-3"], 1),
            (["--devices-from", f"{tmp_path}/names"], 50),
        ):
            main(["status", "--broker", hosted.url, "--json", *arguments])
            verdicts = [
                json.loads(line)["verdict"] for line in capsys.readouterr().out.splitlines()
            ]
            assert verdicts == ["danger", *["healthy"] * 49][:count]
        with console_here(tmp_path / "console", hosted.settings()) as site:
            sender.publish(*fleet[3].status())  # its next heartbeat
            site.wait_text("/", "pill danger")
            wait_for(lambda: site.count("machines WHERE description NOT NULL") == 1)


def test_the_console_fetches_a_waveform_larger_than_a_packet(tmp_path, hosted):
    gateway = Gateway(tmp_path / "gw", hosted.url, machine=machine_text(channels=4), model=False)
    key = load_private_key(gateway.key_file)
    with (
        console_here(tmp_path / "console", hosted.settings(), key) as site,
        gateway.gearbox(speed=3),
        gateway.in_process(),
    ):
        site.wait_text("/", "Learning")
        site.fetch("/machine/capture?device=gw&machine=box", b"")
        wait_for(lambda: site.count("captures WHERE length(data) > 131072"))
