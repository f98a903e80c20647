"""The console's charts in Chromium, and its export."""

import csv
import io
import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.machine.limits import Iso
from gearwarden.models.spectra import Spectra, Spectrum
from support.broker import wait_for
from support.browser import clean_page
from support.charts import chart, drag, labels, pixel, switched_on, tip
from support.console_pages import TABS, drawn, follow, with_history
from support.fleet import Reporter, delivered

MESH, SHAFT = 1480 / 60 * 23, 1480 / 60
ZONE = "America/St_Johns"


def test_the_machine_page_has_every_chart_and_fits_a_phone(site, deliver, browser):
    gateway, twin, other = Reporter(), Reporter("gw2", "twin"), Reporter("gw3", "faster")
    other.definition = replace(other.definition, rpm=2950)
    deliver(*with_history(gateway), *with_history(twin), *other.hello(), gateway.event())
    with clean_page(browser, 390, 800) as page:
        titles = []
        for tab in TABS:
            page.goto(site.address + gateway.page(tab=tab))
            titles += [] if tab in ("alarms", "activity", "model") else drawn(page)
            assert page.evaluate("document.documentElement.scrollWidth") == 390, tab
            if tab == "twins":
                assert switched_on(chart(page, "Velocity, a1")) == ["box", "twin"]
        for path in ("/", "/alarms", "/alarms/1", "/activity"):
            page.goto(site.address + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 390, path
        for words in ("Health", "One-class SVM", "CUSUM", "Envelope", "Waterfall", "TRI 0.62"):
            assert any(words in title for title in titles), words

        page.goto(site.address + gateway.page())
        expect(page.get_by_role("row", name="stage1")).to_contain_text("0.6231.4 dB")
        expect(page.get_by_text("relative excitation index, not a noise level")).to_be_visible()


def test_a_spectrum_reads_truly_in_the_analysts_units(site, deliver, page):
    gateway = Reporter()
    blamed = {"fault": "gear_local", "part": "stage1 driving wheel"}
    deliver(*with_history(gateway), gateway.event(evidence=blamed), gateway.state())
    page.goto(site.address + gateway.page(tab="spectra"))
    spectrum = chart(page, "Spectrum, a1")
    expect(spectrum).to_contain_text("Resolution 1 Hz")
    assert "sidebands, stage1 driving wheel" in switched_on(spectrum)
    reading = tip(spectrum, MESH, 1.4)
    for words in ("567.3 Hz (23.00×)", "1× stage1 mesh", "measured: 1.47 g", "rpm: 0.49"):
        assert words in reading

    drag(spectrum, 400, 800)
    page.mouse.click(*pixel(spectrum, MESH))
    expect(spectrum).to_contain_text("Harmonics of 567.3 Hz (23.00×), 1.47 g.")
    spectrum.get_by_label("What a click").select_option("sidebands")
    page.mouse.click(*pixel(spectrum, MESH - SHAFT))
    expect(spectrum).to_contain_text("24.7 Hz (1.00×) apart")

    mm_s = 1.47 * 9806.65 / (2 * np.pi * MESH)
    spectrum.get_by_label("Quantity").select_option("velocity")
    spectrum.get_by_label("Frequency axis").select_option("CPM")
    assert f"measured: {mm_s:.3g} mm/s" in (reading := tip(spectrum, 60 * MESH))
    assert float(reading.split()[0]) == pytest.approx(60 * MESH, abs=2)
    spectrum.get_by_label("Unit of velocity").select_option("in/s")
    spectrum.get_by_label("Frequency axis").select_option("orders")
    assert f"measured: {mm_s / 25.4:.3g} in/s" in tip(spectrum, 23)
    page.goto(site.address + gateway.page(tab="trends"))
    expect(chart(page, "Velocity")).to_contain_text(f"highest {4.8 / 25.4:.4g}")


def test_new_data_and_a_legend_click_keep_the_zoom(site, deliver, page):
    gateway = Reporter()
    deliver(*with_history(gateway))
    page.goto(site.address + gateway.page())
    drawn(page)
    health, spectrum = chart(page, "Health"), chart(page, "Spectrum")
    whole = labels(health), labels(spectrum)
    drag(health, time.time() - 4000, time.time() - 2000)
    drag(spectrum, 400, 800)
    spectrum.get_by_role("button", name="stage1 shaft").click()
    charts = page.locator("[data-charts]")
    page.wait_for_function("() => document.querySelector('[data-charts]').drawnRange")
    zoomed, before = (labels(health), labels(spectrum)), charts.evaluate("e => e.drawnStamp")
    deliver(gateway.trend(), gateway.spectra())
    wait_for(lambda: charts.evaluate("e => e.drawnStamp") != before, "the new charts")
    assert (labels(health), labels(spectrum)) == zoomed
    assert zoomed[0] != whole[0] and zoomed[1] != whole[1]
    assert "stage1 shaft" in switched_on(spectrum)


@pytest.fixture
def year(site):
    """A motor that runs eight hours a day, and once stalls and overheats. A trend an hour."""
    gateway, hours = Reporter(machine="Ölpumpe"), 365 * 24
    channels = Channel("winding", "°C", high=120), Channel("velocity", "mm/s")
    gateway.definition = Machine("Ölpumpe", channels, "telemetry", iso=Iso(2, "rigid"))
    times = time.time() // 3600 * 3600 - 3600 * np.arange(hours)[::-1]
    messages = gateway.hello()
    for i, at in enumerate(times):
        state, velocity, winding = ("running", 3.5, 76) if i % 24 < 8 else ("stopped", 0.1, 30)
        fields = {
            "values": {"winding": winding, "velocity": velocity},
            "lowest": [velocity, winding - 1],
            "highest": [velocity, {4000: 135, 4012: 99}.get(i, winding + 1)],
        }
        messages.append(gateway.trend(at, state=state, **fields))
    messages += [gateway.event("raise", level, at=times[4000]) for level in ("warning", "danger")]
    with site.console.database.write() as db:
        for message in messages:
            site.console.ingest.take(db, delivered(*message), time.time())
    return gateway, times[4000]


def test_a_year_keeps_its_peak_leaves_stops_out_and_zooms_to_single_reports(site, year, browser):
    gateway, hot = year
    with clean_page(browser, timezone_id=ZONE) as page:
        page.goto(site.address + gateway.page(tab="trends", range="year"))
        winding, velocity = chart(page, "winding"), chart(page, "velocity")
        expect(winding).to_contain_text("A point is 12 h")
        assert {"highest 135", "winding high 120", "°C"} < set(labels(winding))
        assert "zone C 2.8" in labels(velocity)
        assert set(velocity.evaluate("e => e.plot.figure.series[0].mean")) <= {3.5, None}
        warning, danger = (
            winding.locator(f".mark.{s}").bounding_box() for s in ("warning", "danger")
        )
        assert danger["y"] + danger["height"] <= warning["y"]

        drag(winding, hot - 5 * 86400, hot + 5 * 86400)
        expect(velocity).to_contain_text("A point is one report")
        local = f"{datetime.fromtimestamp(hot, ZoneInfo(ZONE)):%Y-%m-%d %H:%M:%S}"
        drag(winding, hot - 86400, hot + 86400)
        assert local in tip(winding, hot) and "135 °C" in tip(winding, hot)

        with page.expect_download() as download:
            page.get_by_text("Export CSV").click()
        assert download.value.suggested_filename.startswith("gw-Ölpumpe-trends-20")
        text = download.value.path().read_text("utf-8-sig")
        assert (
            f"\n{local.replace(' ', 'T')},{local}," in text
        )  # with no quotes, a spreadsheet reads it as a time
        rows = {row[f"time for Excel ({ZONE})"]: row for row in csv.DictReader(io.StringIO(text))}
        assert 48 <= len(rows) <= 52
        assert (rows[local]["winding highest [°C]"], rows[local]["velocity [mm/s]"]) == (
            "135.0",
            "0.1",
        )

        winding.get_by_role("button", name="Reset").click()
        expect(velocity).to_contain_text("A point is 12 h")
    assert site.fetch(gateway.page("/machine/charts", **{"from": "nan"}))[0] == 400


def test_a_gateway_of_the_first_release_is_still_drawn(site, deliver):
    gateway = Reporter(channels=("a1",))

    def levels(peak):
        return Spectra(["a1"], ["g"], 1480, 12.5, [[-40.0] * 45 + [peak] * 467], 1.0, [[-40.0] * 9])

    deliver(
        gateway._report(
            "description",
            definition=gateway.definition,
            sample_rate=12800,
            baseline_spectra=levels(-20),
        ),
        gateway._report("spectra", version=1, id="1", cause="periodic", spectra=levels(0)),
        gateway.trend(),
    )
    health, _, spectrum, _ = json.loads(site.text(gateway.page("/machine/charts")))
    assert health["series"][0]["mean"] == [90]
    assert [(trace["floor_hz"][45], trace["floor"][45]) for trace in spectrum["traces"]] == [
        (562.5, 1),
        (562.5, 0.1),
    ]


def test_every_kept_waveform_can_be_reached(site, deliver, page):
    gateway = Reporter(channels=("a1",))
    kept = {"id": "", "cause": "capture", "spectra": Spectra([], [], None)}
    captures = [
        gateway._report("spectra", time.time() - i, capture=f"{i}.wav", **kept) for i in range(25)
    ]
    deliver(*gateway.hello(), *captures)
    page.goto(site.address + gateway.page(tab="spectra"))
    follow(page, "Older →")
    follow(page, "Older →")
    expect(page.locator("a[href*='capture=24.wav']")).to_be_visible()
    expect(page.get_by_role("link", name="Older →")).to_have_count(0)


def test_odd_numbers_and_empty_spectra_are_still_drawn(site, deliver, page):
    gateway = Reporter(channels=("a1",))
    empty = Spectrum(0, [0, 1e9], [1e15, 0], 0, 1, 0, b"")
    odd = Spectra(["a1"], ["g"], 1e-300, spectra=[empty], envelopes=[empty])
    deliver(
        *with_history(gateway),
        gateway._report("spectra", id="", cause="periodic", spectra=odd),
        gateway.trend(level=1e38, health=-1e308, running_share=-5),
        gateway.trend(level=-1e-40, values={"overall:health": 0, "": 0}),
    )
    for tab in ("overview", "trends", "scorers", "spectra"):
        page.goto(site.address + gateway.page(tab=tab))
        assert drawn(page)
        for each in page.locator(".chart-area").all():
            each.click()
    assert site.fetch("/summary")[0] == 200
