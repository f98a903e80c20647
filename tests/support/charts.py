"""Reading a drawn chart as a person does."""

import json
import re


def chart(page, title):
    return page.locator(".chart", has=page.locator(".chart-title", has_text=title)).first


def labels(drawn):
    return drawn.locator("svg text").all_text_contents()


def switched_on(drawn):
    return drawn.locator("[aria-pressed=true]").all_text_contents()


def pixel(drawn, x, y=None):
    """Where these values of the axes lie on the page."""
    drawn.scroll_into_view_if_needed()
    box = drawn.locator("svg").bounding_box()
    place = "({plot}, [x, y]) => [plot.x(x), y === null ? (plot.top + plot.bottom) / 2 : plot.y(y)]"
    across, down = drawn.evaluate(place, [x, y])
    return box["x"] + across, box["y"] + down


def tip(drawn, x, y=None):
    drawn.page.mouse.move(*pixel(drawn, x, y))
    return drawn.locator(".chart-tip").inner_text()


def drag(drawn, start, end):
    mouse = drawn.page.mouse
    mouse.move(*pixel(drawn, start))
    mouse.down()
    mouse.move(*pixel(drawn, end), steps=2)
    mouse.up()


def charts_in(html):
    """By title, the charts that a saved page holds."""
    found = map(json.loads, re.findall(r'<script type="application/json">(.*?)</script>', html))
    return {each["title"]: each for each in found}
