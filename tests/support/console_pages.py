"""Using the console's pages as a person does."""

import time
from urllib.parse import urljoin

from playwright.sync_api import expect

from gearwarden.tools.console import machine_charts
from support.browser import PATIENCE_MS

expect.set_options(timeout=PATIENCE_MS)
TABS = (*machine_charts.TABS, "alarms", "activity", "model")

# Found and clicked in one step: a live page may move a button from under the mouse.
CLICK = """(label) => {
  const buttons = [...document.querySelectorAll("main button:enabled")];
  const found = buttons.find((button) => button.textContent === label);
  found?.click();
  return found !== undefined;
}"""


def begin(page, label):
    page.wait_for_function(CLICK, arg=label)


def press(page, label, answer, note=None, file=None):
    """Returns once the console has answered, in the dialog if it refuses."""
    page.evaluate("() => { document.querySelector('#ask').close(); toast(''); }")
    begin(page, label)
    if note:
        page.get_by_label("Note").fill(note)
    if file:
        page.set_input_files("[type=file]", {"name": "m.gwm", "mimeType": "x/x", "buffer": file})
    if note or file:
        page.click("dialog .primary")
    expect(page.locator("#toast, dialog .problem").filter(has_text=answer)).to_be_attached()


def follow(page, name, within="main"):
    link = page.locator(within).get_by_role("link", name=name, exact=True).first
    page.goto(urljoin(page.url, link.get_attribute("href")))


def drawn(page):
    """Each chart's title, once all are drawn."""
    page.wait_for_function(
        "() => document.querySelector('[data-charts]')?.drawnStamp !== undefined"
    )
    return page.locator(".chart-title").all_text_contents()


def with_history(gateway):
    times = time.time() - 20 * 300, time.time()
    trends = [gateway.trend(times[0] + 300 * i, 1 + i / 5) for i in range(20)]
    return [*gateway.hello(), *trends, *map(gateway.spectra, times)]
