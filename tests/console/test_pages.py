"""The console in Chromium."""

import csv
import gc
import io
import json

from playwright.sync_api import expect

from gearwarden.tools.console import events
from gearwarden.tools.console.subscription import BATCH
from gearwarden.tools.remote.keys import load_private_key
from support.broker import wait_for
from support.console_pages import TABS, begin, drawn, follow, press, with_history
from support.fleet import Reporter, console_here
from support.gateway import TELEMETRY, Gateway

MARKUP = '=1+<img src=x onerror=alert(1)><a href="/x">y</a>\'/#&'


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


def test_a_danger_behind_a_backlog_is_stored_first(site, send, monkeypatch):
    gateway, stored = Reporter(), []
    send(*gateway.hello())
    site.wait_text("/", "pill good")
    store = events.store
    monkeypatch.setattr(events, "store", lambda *given: stored.append(given[1]) or store(*given))
    with site.console.database.write():  # holds the console up while the backlog arrives
        send(
            *(gateway.event(alarm=f"old{i}") for i in range(500)), gateway.event(severity="danger")
        )
        waiting = wait_for(lambda: site.console._urgent._pressing)
        assert not gc.is_tracked(waiting[0])  # or a backlog would keep the collector busy
    wait_for(lambda: site.count("episodes") == 501)
    assert [event.severity for event in stored].index("danger") <= BATCH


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
    expect(page.locator("h1 .pill")).to_have_text("Warning, shelved")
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


def test_an_act_applies_to_what_the_person_saw_and_a_refusal_keeps_the_note(site, deliver, page):
    gateway = Reporter()
    deliver(*gateway.hello(), gateway.event())
    page.goto(f"{site.address}/alarms")
    begin(page, "Shelve")
    expect(page.locator("dialog .subject")).to_have_text("Warning at box (gw): Vibration")
    page.get_by_label("Note").fill("next week")
    deliver(gateway.event(severity="danger"))
    expect(page.locator("td .pill")).to_have_text("Danger")
    page.click("dialog .primary")
    expect(page.locator("dialog .problem")).to_contain_text("risen from warning to danger")
    assert site.count("episodes WHERE shelved_until") == 0
    page.get_by_role("button", name="Cancel").click()
    begin(page, "Acknowledge")
    expect(page.get_by_label("Note")).to_have_value("next week")
    site.text("/alarms/1/acknowledge", b'{"note": "I was first"}')
    page.click("dialog .primary")
    expect(page.locator(".remark")).to_contain_text(["I was first", "next week"])


def test_an_ended_alarm_asks_what_was_found_and_that_never_touches_an_active_one(
    site, deliver, page
):
    gateway = Reporter()
    deliver(*gateway.hello(), gateway.event(), gateway.event("clear"), gateway.event())
    page.goto(f"{site.address}/alarms/1")
    begin(page, "Acknowledge")
    page.get_by_label("What was found?").select_option("false")
    page.click("dialog .primary")
    expect(page.locator(".heading")).to_contain_text("False alarm")
    assert site.fetch("/alarms/3/acknowledge", b'{"outcome": "false"}')[0] == 400
    assert [(row["standing"], row["outcome"]) for row in site.table("/alarms.csv?view=all")] == [
        ("cleared", "false"),
        ("unacknowledged", ""),
    ]


def test_the_morning_round_adds_up(site, deliver, page, monkeypatch):
    monkeypatch.setattr("gearwarden.tools.console.presence.SILENCE_DELAY_SECONDS", 0)
    names = {"gw-1": "Ölpumpe", "gw-10": "fan", "gw-2": "mill", "gw-3": "press"}
    pump, fan, mill, press_ = fleet = [Reporter(*pair) for pair in names.items()]
    advice = "Worn. " + "It goes on. " * 40 + "Change the bearing."
    deliver(*(message for each in fleet for message in each.hello()))
    deliver(pump.event(severity="danger", message=advice), fan.event(), pump.status("lost"))
    deliver(mill.event(severity="info"), press_.event(at=1.75e9), press_.event("clear", at=1.76e9))
    site.wait_text("/alarms", "lost its connection")
    ((fans,),) = site.query("SELECT id FROM episodes WHERE machine = 'fan'")
    site.text(f"/alarms/{fans}/shelve", b'{"note": "Ersatzteil bestellt"}')

    def shown(path):
        page.goto(site.address + path)
        return page.locator(".name a").all_text_contents()

    def tiles():
        return sum(map(int, page.locator(".tiles b").all_text_contents()))

    assert (len(shown("/")), tiles()) == (4, 4)
    assert (shown("/?q=%C3%B6lpumpe"), tiles()) == (["Ölpumpe"], 1)
    assert shown("/?device=gw-1") == shown("/?condition=danger,warning") == ["Ölpumpe"]
    assert shown("/alarms?page=7") == ["Ölpumpe", "gw-1", "mill", "press"]
    assert page.inner_text(".bar b") == "4" and advice in page.inner_text("main")
    assert shown("/alarms?severity=warning&q=%C3%B6lPUMPE") == ["Ölpumpe"]
    assert shown("/alarms?view=all&q=ersatzteil") == ["fan"]
    (row,) = site.table("/alarms.csv?view=shelved")
    assert row["notes"] == f"{row['shelved_by']}: Ersatzteil bestellt"
    shown("/alarms?view=all")
    page.get_by_label("From").fill("2025-07-01")
    page.get_by_label("To", exact=True).fill("2025-07-02")
    expect(page.locator(".name a")).to_have_text(["press"])
    assert site.fetch("/alarms?view=all&from=yesterday")[0] == 400
