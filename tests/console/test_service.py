"""The console against a real broker: downtime, silence, the webhook and Prometheus."""

import json
import sqlite3
import subprocess
from functools import partial
from urllib.parse import urlencode

import pytest

from gearwarden.agent.delivery import uplink
from gearwarden.agent.notify import destination, notifier, webhook
from gearwarden.models.errors import InputError
from gearwarden.tools.console import measurements, presence, service
from gearwarden.tools.console.service import Console
from gearwarden.tools.console.users import Users
from support import program
from support.broker import DEADLINE, Subscriber, free_port, wait_for
from support.fleet import Reporter, Site, console_here, console_process, receiver


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(presence, "SILENCE_DELAY_SECONDS", 0)
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", DEADLINE)
    monkeypatch.setattr(destination, "FIRST_RETRY_SECONDS", 0.02)


def test_nothing_is_lost_when_the_console_is_killed_and_the_broker_restarts(tmp_path, broker, send):
    gateway = Reporter()

    def burst():
        send(
            *(
                m
                for _ in range(100)
                for m in (gateway.event(), gateway.trend(), gateway.event("clear"))
            )
        )

    with console_process(tmp_path / "console", broker) as site:
        site.wait_listening()
        send(*gateway.hello())
        burst()
        site.process.kill()
    burst()
    broker.restart()
    with console_process(tmp_path / "console", broker) as site:
        wait_for(lambda: site.count("journal WHERE event_id NOT NULL") == 400)
        wait_for(lambda: site.count("trends") == 200)
        assert site.count("episodes WHERE ended") == 200


def test_messages_wait_at_the_broker_while_the_disk_is_full(site, send, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    gateway = Reporter()
    with monkeypatch.context() as patch:
        patch.setattr(measurements, "add_trend", full)
        send(gateway.trend())
        site.wait_text("/", "database or disk is full")
        send(*gateway.hello(), gateway.event())
    wait_for(lambda: site.count("trends") == site.count("episodes") == 1)
    wait_for(lambda: "disk is full" not in site.text("/"))
    assert site.count("trends JOIN machines ON machines.id = trends.machine") == 1


def test_silence_is_an_alarm_until_the_gateway_returns_or_is_retired(site, send):
    gateway = Reporter()
    send(*gateway.hello(), gateway.status("lost"))
    site.wait_text("/alarms", "Gateway gw lost its connection")
    assert "pill good" not in site.text("/")
    send(gateway.status())
    site.wait_text("/alarms", "Cleared, unacknowledged")
    assert site.fetch(gateway.page("/machine/retire"), b"")[0] == 400
    send(gateway.status("stopped"))
    site.wait_text("/alarms", "was stopped")
    site.text(gateway.page("/machine/retire"), b"")
    assert "0 machines" in site.text("/")
    wait_for(lambda: site.count("episodes WHERE ended IS NULL") == 0)
    send(gateway.status())
    site.wait_text("/", "pill good")


def test_a_gateway_that_hung_before_the_console_started_is_silent(tmp_path, broker, send):
    gateway = Reporter()
    send(gateway.status(at=1.7e9), gateway.state(at=1.7e9))
    with console_here(tmp_path / "console", broker.settings()) as site:
        site.wait_text("/alarms", "has stopped reporting")


def test_a_lost_broker_greys_the_fleet_and_is_one_alarm(site, broker, send, monkeypatch):
    monkeypatch.setattr(presence, "BROKER_DELAY_SECONDS", 0)
    send(*Reporter().hello())
    site.wait_text("/", "pill good")
    broker.stop()
    try:
        assert "pill good" not in site.wait_text("/", "cannot hear the broker")
        site.wait_text("/alarms", "Broker unreachable")
        site.wait_text("/", "Connection refused")
    finally:
        broker.start()
    site.wait_text("/alarms", "Cleared, unacknowledged")
    assert site.count("episodes") == 1


def test_after_an_outage_gateways_get_time_to_call_again(site, broker, deliver, monkeypatch):
    assert service.REJOIN_SECONDS > uplink.LAST_RETRY_SECONDS
    gateway = Reporter()
    deliver(*gateway.hello())
    broker.restart()
    with Subscriber(broker.settings(), "unused") as afterwards:
        afterwards.publish(*gateway.status("lost"))
    assert "Not judged" in site.wait_text("/", "not been heard since the broker came back")
    site.console._keep_time()
    assert site.count("episodes") == 0
    monkeypatch.setattr(service, "REJOIN_SECONDS", 0)
    site.wait_text("/alarms", "lost its connection")


def test_two_gateways_with_one_name_are_an_alarm(site, send):
    one, other = Reporter(), Reporter()
    send(*one.hello(), *other.hello(), one.status())
    site.wait_text("/alarms", "Two gateways report as gw")
    assert "pill good" not in site.text("/")


def test_an_alarm_raised_during_a_shelving_is_posted_when_that_ends(
    tmp_path, broker, send, monkeypatch
):
    monkeypatch.setattr(notifier, "SETTLE_SECONDS", 0.01)
    gateway = Reporter()
    with (
        receiver([]) as (url, calls),
        console_here(tmp_path / "console", broker.settings(), webhook=webhook.Webhook(url)) as site,
    ):
        send(*gateway.hello(), gateway.event(message="first"))
        wait_for(lambda: calls)
        site.text("/alarms/1/shelve", b"{}")
        send(gateway.event("clear"), gateway.event(message="second"), gateway.state())
        site.wait_text("/alarms?view=shelved", "second")
        site.console._keep_time()
        assert site.count("calls") + len(calls) <= 2 and calls[-1][1]["message"] == "first"
        ((latest,),) = site.query("SELECT max(id) FROM episodes")
        site.text(f"/alarms/{latest}/shelve", b'{"hours": 0.0001}')
        wait_for(lambda: len(calls) == 2)
    assert [(body["event"], body["message"]) for _, body, _ in calls] == [
        ("raise", "first"),
        ("raise", "second"),
    ]


def test_two_consoles_cannot_share_a_folder(site, broker):
    with pytest.raises(InputError, match="another console"):
        Console(site.folder, broker.settings())


def test_the_webhook_retries_in_order_and_outlasts_a_restart(tmp_path, broker, send):
    gateway, folder = Reporter(), tmp_path / "console"
    with (
        receiver([503] * 10_000) as (url, _),
        console_here(folder, broker.settings(), webhook=webhook.Webhook(url, "secret")) as site,
    ):
        raised = gateway.event()
        send(raised, raised, gateway.event(severity="info", alarm="change"))
        send(gateway.event(alarm="refused"), gateway.event("clear"))
        assert url not in site.wait_text("/", "The webhook is failing")
        wait_for(lambda: site.count("journal") == 4)
    with (
        receiver([302, 200, 400]) as (url, calls),
        console_here(folder, broker.settings(), webhook=webhook.Webhook(url, "secret")) as site,
    ):
        site.wait_text("/metrics", "gearwarden_webhook_queued 0")
        assert "gearwarden_webhook_dropped_total 1" in site.text("/metrics")
    assert [(status, body["alarm"], body["event"]) for status, body, _ in calls] == [
        (302, "vibration", "raise"),
        (200, "vibration", "raise"),
        (400, "refused", "raise"),
        (200, "vibration", "clear"),
    ]
    assert calls[0][2]["Idempotency-Key"] == calls[1][2]["Idempotency-Key"]
    assert calls[0][2]["Authorization"] == "Bearer secret"


def test_prometheus_scrapes_the_console_with_a_login(tmp_path, site, deliver):
    gateway = Reporter(machine='box "7"\\\n{x}')
    deliver(*gateway.hello(), gateway.trend(level=2), gateway.event(severity="danger"))
    Users(site.folder).add("prometheus", "a long password")
    job = {
        "job_name": "gearwarden",
        "scrape_interval": "3s",
        "basic_auth": {"username": "prometheus", "password": "a long password"},
        "static_configs": [{"targets": [site.address.removeprefix("http://")]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def series(query):
        try:
            status, text = Site(f"http://{address}", "").fetch(
                f"/api/v1/query?{urlencode({'query': query})}"
            )
        except OSError:
            return []
        found = json.loads(text)["data"]["result"] if status == 200 else []
        return [(each["metric"].get("machine"), float(each["value"][1])) for each in found]

    command.append(f"--web.listen-address={address}")
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
        try:
            # Each is waited for, since a scrape that times out empties them until the next.
            for query, expected in {
                "gearwarden_alarm_level": (gateway.machine, 3),
                "gearwarden_machine_health": (gateway.machine, 97),
                'gearwarden_machine_value{name="a1.rms"}': (gateway.machine, 2),
                "gearwarden_gateway_up": (None, 1),
            }.items():
                assert wait_for(partial(series, query), query) == [expected]
            wait_for(
                partial(series, "gearwarden_machine_score / gearwarden_machine_score_limit > 0.99")
            )
        finally:
            prometheus.terminate()
