"""The console's charts in Chromium."""

import pytest
from playwright.sync_api import expect

from support.broker import wait_for
from support.browser import clean_page
from support.console_pages import TABS, drawn, with_history
from support.fleet import Reporter


def test_the_machine_page_has_every_chart_and_fits_a_phone(site, deliver, browser):
    gateway = Reporter()
    deliver(*with_history(gateway), gateway.event())
    with clean_page(browser, 390, 800) as page:
        titles = []
        for tab in TABS:
            page.goto(site.address + gateway.page(tab=tab))
            titles += [] if tab in ("alarms", "model") else drawn(page)
            assert page.evaluate("document.documentElement.scrollWidth") == 390, tab
        for path in ("/", "/alarms", "/alarms/1", "/activity"):
            page.goto(site.address + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 390, path
        for words in ("Health", "One-class SVM", "CUSUM", "Envelope", "Waterfall", "TRI 0.62"):
            assert any(words in title for title in titles), words

        page.goto(site.address + gateway.page())
        expect(page.get_by_role("row", name="stage1")).to_contain_text("0.6231.4 dB")
        expect(page.get_by_text("relative excitation index, not a noise level")).to_be_visible()
        drawn(page)
        page.get_by_role("button", name="sidebands stage1, driving wheel").click()
        lines = "e => Object.fromEntries(e.data.filter(t => t.visible).map(t => [t.name, t.x]))"
        spectrum = page.locator(".chart").nth(2)
        wait_for(lambda: "sidebands stage1, driving wheel" in spectrum.evaluate(lines))
        shown = spectrum.evaluate(lines)
        mesh, shaft = 1480 / 60 * 23, 1480 / 60
        assert shown["mesh stage1"][0] == pytest.approx(mesh, abs=0.01)
        assert shown["sidebands stage1, driving wheel"][3] == pytest.approx(mesh - shaft, abs=0.01)
        assert "baseline" in shown


def test_new_data_keeps_the_zoom_and_the_chosen_scale(site, deliver, page):
    gateway = Reporter()
    deliver(*with_history(gateway))
    page.goto(site.address + gateway.page())
    drawn(page)
    health, spectrum = page.locator(".chart").nth(0), page.locator(".chart").nth(2)
    whole, decibels = (
        health.evaluate("e => e.layout.xaxis.range"),
        spectrum.evaluate("e => e.data[1].y[0]"),
    )
    box = health.bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 100, steps=4)
    page.mouse.up()
    wait_for(lambda: health.evaluate("e => e.layout.xaxis.range") != whole, "the zoom")
    zoomed = health.evaluate("e => e.layout.xaxis.range")
    page.get_by_role("button", name="linear scale").first.click()
    charts = page.locator("[data-charts]")
    before = charts.evaluate("e => e.drawnStamp")
    deliver(gateway.trend())
    wait_for(lambda: charts.evaluate("e => e.drawnStamp") != before, "the new charts")
    assert health.evaluate("e => e.data[0].y.length") == 21
    assert health.evaluate("e => e.layout.xaxis.range") == zoomed != whole
    assert spectrum.evaluate("e => e.data[1].y[0]") == pytest.approx(10 ** (decibels / 20))
