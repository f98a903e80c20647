"""status, watch and demo, run as a user runs them."""

import json
import re
import subprocess
from contextlib import suppress

import psutil

from gearwarden.tools.console import subscription
from gearwarden.tools.console.terminal import fleet_now
from support import GEARWARDEN, gearwarden
from support.broker import Subscriber, free_port, wait_for
from support.fleet import Reporter, Site

ESCAPE = "\x1b[2J"


def test_status_lists_the_worst_first(broker, send):
    good, bad, gone = Reporter("a", "good"), Reporter("b", f"bad{ESCAPE}"), Reporter("c", "gone")
    bad.event(severity="danger", message=f"Cracked{ESCAPE}")
    send(
        *good.hello(),
        *bad.hello(),
        *gone.hello(),
        gone.status("lost"),
        (good.status()[0] + "x", b"?"),
    )
    text = gearwarden("status", "--broker", broker.url).stdout
    assert re.findall(r"^\w+", text, re.M) == ["CONDITION", "Danger", "Silent", "Healthy"]
    assert "Cracked" in text and "lost its connection" in text and "\x1b" not in text
    record = json.loads(gearwarden("status", "--broker", broker.url, "--json", "gone").stdout)
    assert (record["condition"], record["health"]) == ("silent", None)


def test_status_hears_a_large_fleet_to_its_end_without_counting_on_a_pause(
    broker, send, monkeypatch
):
    monkeypatch.setattr(subscription, "QUIET_SECONDS", 0)
    fleet = [Reporter(f"gw{i}") for i in range(3 * subscription.BATCH)]
    send(*(message for each in fleet for message in (each.status(), each.state())))
    assert [row.condition for row in fleet_now(broker.settings())] == ["good"] * len(fleet)


def test_status_names_a_broker_that_is_not_there():
    url = f"mqtt://127.0.0.1:{free_port()}"
    assert "cannot reach the broker" in gearwarden("status", "--broker", url, status=2).stderr


def test_watch_prints_each_event_once(broker, send):
    gateway = Reporter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*GEARWARDEN, "watch", "--broker", broker.url], **pipes) as watch:
        try:
            assert "Watching" in watch.stderr.readline()
            raised = gateway.event(message=f"Cracked{ESCAPE}")
            send(raised, raised, (raised[0], b"{"), gateway.event("clear"), gateway.status("lost"))
            lines = [watch.stdout.readline() for _ in range(3)]
        finally:
            watch.terminate()
    assert [line.split()[1] for line in lines] == ["WARNING", "clear", "LOST"]
    assert "\x1b" not in lines[0]


def test_the_headless_demo_needs_no_extra_and_leaves_nothing(tmp_path, monkeypatch):
    for absent in (
        "plotly",
        "jinja2",
        "starlette",
        "uvicorn",
        "prometheus_client",
        "jax",
        "pandas",
    ):
        (tmp_path / f"{absent}.py").write_text(f"raise ModuleNotFoundError(name={absent!r})")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("GEARWARDEN_BROKER", f"mqtt://127.0.0.1:{free_port()}")
    output = gearwarden("demo", "--headless", cwd=scratch).stdout
    event = json.loads(re.search(r"^\{.*", output, re.M)[0])
    assert (event["event"], event["kind"], event["severity"]) == ("raise", "machine", "warning")
    assert "Local tooth damage" in output
    assert not list(scratch.iterdir())
    lines = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    assert not [line for line in lines if str(scratch) in line]


def test_the_demo_serves_its_console_and_its_agents_end_if_it_is_killed(
    tmp_path, broker, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [*GEARWARDEN, "demo", "--broker", broker.url, "--keep-running"]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            site = Site(next(line for line in demo.stdout if "http://" in line).split()[-1], "")
            site.wait_text("/", "6 machines on 2 gateways")
            site.wait_text("/alarms", "conveyor-gearbox")
            agents = psutil.Process(demo.pid).children()
        finally:
            demo.kill()
    assert len(agents) == 2
    for agent in agents:
        with suppress(psutil.NoSuchProcess):
            wait_for(lambda each=agent: each.status() == psutil.STATUS_ZOMBIE, "the agent to end")


def test_an_unattended_demo_ends_by_itself_and_leaves_nothing_at_the_broker(broker):
    output = gearwarden("demo", "--broker", broker.url, stdin=subprocess.DEVNULL).stdout
    assert "The console is at" in output and "WARNING" in output
    with Subscriber(broker.settings()) as heard:
        heard.publish("gearwarden/last", b"{}")
        heard.wait("gearwarden/last")
        assert len(heard.received) == 1
