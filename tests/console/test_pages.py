"""The console in Chromium."""

import csv
import io
import json

import soundfile
from playwright.sync_api import expect

from gearwarden.agent.protocol.commands import Rollback
from gearwarden.models.bundle.file import bundle_version
from gearwarden.tools.console import actions
from gearwarden.tools.remote.client import Remote
from gearwarden.tools.remote.keys import load_private_key
from support.broker import DEADLINE, wait_for
from support.console_pages import TABS, drawn, follow, press, with_history
from support.fleet import Reporter, console_here
from support.gateway import TELEMETRY, Gateway, bundle
from support.shipped_broker import by_certificate

MARKUP = '=1+<img src=x onerror=alert(1)><a href="/x">y</a>\'/#&'


def activity(site):
    return list(csv.DictReader(io.StringIO(site.text("/activity.csv"))))


def test_the_fleet_is_live_worst_first_and_filters(site, send, page):
    pump, fan, mill = (Reporter(f"gw-{name}", name) for name in ("pump", "fan", "mill"))
    page.goto(site.address)
    expect(page.get_by_text("No gateway has reported yet")).to_be_visible()
    send(*pump.hello(), *fan.hello(), *mill.hello(), mill.state(lost_samples=1234))
    names = page.locator(".name a")
    expect(names).to_have_text(["fan", "mill", "pump"])
    send(pump.event(severity="danger"), mill.status("lost"))
    expect(page.locator(".pill")).to_have_text(["Danger", "Silent", "Healthy"])
    expect(names).to_have_text(["pump", "mill", "fan"])
    expect(page.locator("tbody tr").nth(1)).to_contain_text("1,234")
    page.get_by_label("Filter").fill("GW-FAN")
    expect(names).to_have_text(["fan"])
    page.get_by_label("Filter").fill("")
    expect(names).to_have_text(["pump", "mill", "fan"])
    page.click(".tiles .danger")
    expect(names).to_have_text(["pump"])


def test_a_page_whose_console_has_gone_says_so(tmp_path, broker, page):
    with console_here(tmp_path / "console", broker.settings()) as site:
        page.goto(site.address)
        expect(page.locator("#offline")).to_be_hidden()
    expect(page.locator("#offline")).to_be_visible()


def test_text_from_a_device_stays_text(site, deliver, page):
    gateway = Reporter(MARKUP, MARKUP, (MARKUP, "a2"), "<b>g</b>", MARKUP)
    evidence = {"fault": MARKUP, "part": MARKUP, "rises": 7, "capture": MARKUP, "channel": [1]}
    deliver(*with_history(gateway), gateway.state(model=MARKUP))
    deliver(gateway.event(alarm=MARKUP, message=MARKUP, evidence=evidence))
    deliver(gateway.event("acknowledge", alarm=MARKUP, evidence={"by": MARKUP, "note": MARKUP}))
    machine_pages = [gateway.page(tab=tab) for tab in TABS]
    for path in ("/", "/alarms", "/alarms/1", "/activity", *machine_pages):
        assert page.goto(site.address + path).ok
        if path in machine_pages[:4]:
            titles = drawn(page)
        assert MARKUP in page.inner_text("main")
        assert page.locator("main img, main svg a, a[href='/x']").count() == 0
    assert f"Waterfall, {MARKUP}" in titles
    for path in ("/alarms.csv?view=all", "/activity.csv", gateway.page("/machine/trends.csv")):
        cells = [cell for row in csv.reader(io.StringIO(site.text(path))) for cell in row]
        assert any(cell.startswith(f"'{MARKUP}") for cell in cells)
        assert not any(cell.startswith("=") for cell in cells)


def test_odd_but_well_formed_numbers_break_no_page(site, send):
    gateway = Reporter()
    odd = {"health": 1e308, "rpm": -1e308, "regime": -(10**40)}
    topic, spectra, _ = gateway.spectra()
    ragged = json.loads(spectra)
    ragged["spectra"] |= {"spectrum_db": [[1e308, -1e308]], "envelope_db": [], "step_hz": -1e308}
    send(*gateway.hello(), (topic, json.dumps(ragged)), gateway.trend(level=1e300, **odd))
    ragged["spectra"] |= {"channels": [], "rpm": 1e308}
    send((topic, json.dumps(ragged | {"sequence": 99})))
    send(gateway.state(lost_samples=10**400, baseline_progress=-5, **odd), gateway.event(time="?"))
    wait_for(lambda: site.count("spectra") == 2 and site.count("episodes"))
    paths = [gateway.page(p, tab=tab) for tab in TABS for p in ("/machine", "/machine/charts")]
    for path in (
        "/",
        "/?page=-1",
        "/alarms/1",
        "/metrics",
        gateway.page("/machine/trends.csv"),
        *paths,
    ):
        assert site.fetch(path)[0] == 200, path
    assert site.fetch(f"/alarms/{10**30}")[0] == site.fetch("/machine")[0] == 404


def test_with_no_key_alarms_are_handled_in_the_console_alone(site, deliver, page):
    gateway = Reporter()
    deliver(*gateway.hello(), gateway.event())
    page.goto(site.address + gateway.page(tab="model"))
    expect(page.get_by_role("button", name="Capture now")).to_be_disabled()
    press(page, "Shelve", "Shelved in this console only", "until the stop")
    deliver(gateway.state())
    page.reload()
    expect(page.locator("h1 .pill")).to_have_text("Shelved")
    press(page, "Unshelve", "Unshelved")
    expect(page.locator("h1 .pill")).to_have_text("Warning")


def test_a_telemetry_machine_offers_no_waveform(tmp_path, broker, page):
    gateway = Gateway(tmp_path / "gw", broker.url, machine=TELEMETRY, model=False)
    key = load_private_key(gateway.key_file)
    with console_here(tmp_path / "console", broker.settings(), key) as site, gateway.in_process():
        page.goto(site.address)
        follow(page, "box")
        expect(page.get_by_role("button", name="Capture now")).to_have_attribute(
            "title", "Not possible: telemetry has no waveform"
        )


def test_every_button_reaches_a_real_agent_through_the_shipped_broker(
    tmp_path, shipped, page, monkeypatch
):
    monkeypatch.setattr(actions, "ANSWER_SECONDS", DEADLINE)
    monkeypatch.setattr(actions, "PUSH_SECONDS", DEADLINE)
    monkeypatch.setattr("gearwarden.tools.remote.client.STATUS_SECONDS", DEADLINE)
    own, operator = by_certificate(shipped, "gw"), by_certificate(shipped, "@operator")
    keys = [f'{name} = "{getattr(own, name)}"' for name in ("ca_file", "cert_file", "key_file")]
    gateway = Gateway(tmp_path / "gw", own.url, mqtt="\n".join(keys))
    key, first, second = load_private_key(gateway.key_file), bundle(), bundle(seed=2)
    with (
        console_here(tmp_path / "console", operator, key) as site,
        gateway.gearbox(speed=3) as gearbox,
        gateway.in_process(),
    ):
        page.goto(site.address)
        follow(page, "box")
        expect(page.get_by_role("button", name="Capture now")).to_be_enabled()
        press(page, "Push model", "chosen file", file=b"junk")
        press(page, "Push model", "is installed", file=second)
        expect(page.locator(".facts code")).to_have_text(bundle_version(second))
        press(page, "Roll back", "in use again", "not better")
        expect(page.locator(".facts code")).to_have_text(bundle_version(first))
        press(page, "Capture now", "Captured")

        gearbox.broken = True
        follow(page, "Evidence and waveform →", ".verdict.danger")
        assert "Waveform, a1" in drawn(page)
        with page.expect_download() as download:
            page.get_by_text("Download the samples").dispatch_event("click")
        samples, rate = soundfile.read(download.value.path())
        assert rate == 4000 and len(samples) >= 3 * rate
        press(page, "Acknowledge", "Acknowledged.", "seen")
        assert gateway.wait_stored(event="acknowledge")["evidence"]["note"] == "seen"
        press(page, "Add note", "Note added.", "oil sample sent")
        expect(page.locator(".story")).to_contain_text("oil sample sent")
        press(page, "Shelve", "Shelved.", "repair on Monday")
        press(page, "Unshelve", "Unshelved.")
        gateway.wait_stored(event="unshelve")
        follow(page, "box")
        press(page, "New baseline", "Learning a new baseline", "repaired")
        expect(page.locator(".facts")).to_contain_text("Learning")
        with Remote(operator, key, "ana") as command_line:
            command_line.command("gw", "box", Rollback())

        deeds = [
            "push",
            "rollback",
            "capture",
            "acknowledge",
            "note",
            "shelve",
            "unshelve",
            "rebaseline",
            "rollback",
        ]
        wait_for(lambda: len(activity(site)) >= len(deeds), "every deed")
        assert [row["action"] for row in activity(site)] == deeds
        assert activity(site)[-1]["who"] == "ana"
