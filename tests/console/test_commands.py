"""status, watch, report and demo, run as a user runs them."""

import json
import re
import subprocess
from contextlib import suppress

import psutil
import pytest

from gearwarden.models.machine.description import load_machine
from gearwarden.tools.console import subscription
from gearwarden.tools.console.terminal import fleet_now
from gearwarden.tools.simulator.files import write_recording, write_snapshots
from gearwarden.tools.simulator.schedule import Fault, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from support import GEARWARDEN, gearwarden
from support.broker import Subscriber, free_port, wait_for
from support.fleet import Reporter, Site
from support.gateway import MACHINE, bundle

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


@pytest.fixture
def box(tmp_path):
    text = MACHINE.replace('"stage"', '"</script><b>stage"') + "tri = 0.62\n"
    (tmp_path / "box.toml").write_text(text)
    (tmp_path / "box.gwm").write_bytes(bundle(text))
    return load_machine(tmp_path / "box.toml")


def test_a_report_gives_the_verdict_first_and_stands_alone(tmp_path, box, page):
    crack = Schedule(faults=(Fault("gear_local", severity=0.8, onset=3000, growth=3000),))
    write_snapshots(Simulator(box, crack, seed=1), tmp_path / "life", 14, 4, every=600)
    report = tmp_path / "report.html"
    done = gearwarden("report", tmp_path / "box.gwm", tmp_path / "life", "-o", report)
    assert done.stdout.startswith("Danger")
    page.goto(report.as_uri())
    wait_for(lambda: page.locator(".gtitle").count() == page.locator(".chart").count())
    assert page.locator("section").first.inner_text().startswith("Danger")
    text = page.inner_text("main")
    for words in ("</script><b>stage", "0.62", "not a noise level", "Regime 0", "2025-01-01"):
        assert words in text
    start, end = page.locator(".chart").first.evaluate("e => e.layout.xaxis.range")
    assert (
        "2024-12-31 23" < start < "2025-01-01 00:01" and "2025-01-01 02:10" < end < "2025-01-01 03"
    )
    titles = " ".join(page.locator(".gtitle").all_text_contents())
    for words in ("Health", "Envelope", "Waterfall", "Waveform", "CUSUM", "One-class", "each run"):
        assert words in titles
    envelope = page.locator(".chart", has_text="Envelope spectrum")
    switched_on = envelope.evaluate("e => e.data.filter(t => t.visible).map(t => t.name)")
    assert switched_on == ["baseline", "measured", "shaft input"]  # that of the cracked wheel
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("td.prose").first.bounding_box()["width"] > 300


def test_a_report_on_a_healthy_recording_with_a_damaged_one(tmp_path, box):
    write_recording(Simulator(box, seed=1), tmp_path / "well.wav", 10)
    command = ["report", tmp_path / "box.gwm", "-o", tmp_path / "r.html"]
    assert gearwarden(*command, tmp_path / "well.wav").stdout.startswith("No alarm")
    (tmp_path / "torn.wav").write_bytes(b"RIFF" + bytes(40))
    done = gearwarden(*command, tmp_path / "well.wav", tmp_path / "torn.wav", status=2)
    assert "torn.wav" in done.stderr
    assert "Not every recording could be read" in (tmp_path / "r.html").read_text()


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
            site.wait_text("/", "4 machines on 2 gateways")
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
