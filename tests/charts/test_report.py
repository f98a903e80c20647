"""`gearwarden report`, and the page of `inspect`."""

import re

import numpy as np
import pytest

from gearwarden.models.bundle.file import bundle_version
from gearwarden.models.machine.description import load_machine
from gearwarden.tools.cli import main
from gearwarden.tools.simulator.files import write_recording, write_snapshots
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from support import ROOT
from support.browser import clean_page
from support.charts import chart, charts_in, labels, switched_on
from support.gateway import MACHINE, bundle

BOX = MACHINE.replace('"stage"', '"</script><b>stage"') + "tri = 0.62\n"
BROKEN = Schedule(faults=(Fault("gear_local", severity=0.8),))
MOTOR = """name = "motor"\nkind = "telemetry"
[[channel]]\nname = "current"\nunit = "A"
[[channel]]\nname = "winding"\nunit = "°C"\nhigh = 120
"""


@pytest.fixture
def box(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "box.toml").write_text(BOX)
    (tmp_path / "box.gwm").write_bytes(bundle(BOX))
    return load_machine(tmp_path / "box.toml")


@pytest.fixture
def report(tmp_path):
    def verdict_and_page(*recordings, model="box.gwm", status=0):
        assert main(["report", model, *recordings, "-o", "report.html"]) == status
        html = (tmp_path / "report.html").read_text()
        (verdict,) = re.findall(r'data-verdict="(\w+)"', html)
        assert ('class="verdict good"' in html) == (verdict == "healthy")
        return verdict, html

    return verdict_and_page


def test_it_gives_the_verdict_first_and_stands_alone(tmp_path, box, report, browser):
    crack = Schedule(faults=(Fault("gear_local", severity=0.8, onset=3000, growth=3000),))
    write_snapshots(Simulator(box, crack, seed=1), tmp_path / "life", 14, 4, every=600)
    verdict, html = report("life")
    assert verdict == "danger" and len(html) < 1_500_000
    with clean_page(browser, 390, 800, color_scheme="dark") as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("section").first.inner_text().startswith("Danger")
        text = page.inner_text("main")
        for words in ("</script><b>stage", "0.62", "not a noise level", "2025-01-01"):
            assert words in text
        assert {"00:00", "01:00", "1 Jan 2025"} & set(labels(chart(page, "Health"))) > {"01:00"}
        titles = " ".join(page.locator(".chart-title").all_text_contents())
        for words in ("Envelope", "Waterfall", "Waveform", "CUSUM", "One-class", "each run"):
            assert words in titles
        measured, baseline, *cursors = switched_on(chart(page, "Envelope spectrum"))
        assert (measured, baseline[:8], cursors) == ("measured", "baseline", ["input shaft"])
        assert page.locator("td.prose").first.bounding_box()["width"] > 300
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        page.emulate_media(media="print")
        ink = page.locator(".chart-title").first.evaluate("e => getComputedStyle(e).color")
        assert max(map(int, re.findall(r"\d+", ink))) < 60


def test_an_all_clear_names_its_recording_and_model_and_needs_every_file(tmp_path, box, report):
    write_recording(Simulator(box, seed=1), tmp_path / "well.wav", 10)
    verdict, html = report("well.wav")
    assert verdict == "healthy"
    assert "Nothing in well.wav calls for action" in html
    assert re.search(rf"box.gwm \(model {bundle_version(bundle(BOX))}\) on 20\d\d-", html)
    (tmp_path / "torn.wav").write_bytes(b"RIFF" + bytes(40))
    verdict, html = report("well.wav", "torn.wav", status=2)
    assert verdict == "not_judged" and "Not every recording could be read" in html


@pytest.mark.parametrize("seconds", [0.5, 1, 2, 3])
def test_a_moment_of_a_broken_gearbox_is_not_green(tmp_path, box, report, seconds):
    length = max(seconds, box.window_seconds())
    write_recording(Simulator(box, BROKEN, seed=1), tmp_path / "broken.wav", length)
    assert report("broken.wav")[0] != "healthy"


def test_a_stop_or_a_cleared_alarm_is_no_all_clear(tmp_path, box, report):
    stopping = Schedule((Point(0, 1), Point(8, 1), Point(9, 0)))
    write_recording(Simulator(box, stopping, seed=1), tmp_path / "stop.wav", 20)
    assert report("stop.wav")[0] in ("stopped", "not_judged")
    repaired = Schedule(faults=(Fault("gear_local", severity=0.8, repaired=15),))
    write_recording(Simulator(box, repaired, seed=1), tmp_path / "repaired.wav", 90)
    verdict, html = report("repaired.wav")
    assert verdict != "healthy" and "have cleared" in html


def test_an_alarm_is_placed_within_its_own_recording(tmp_path, box, report):
    np.save("1.npy", Simulator(box, seed=1).read(12))
    for name in ("2.npy", "3.npy"):
        np.save(name, Simulator(box, BROKEN, seed=1).read(7))
    places = re.findall(
        r">([\d.]+) s</td>\s*<td[^>]*>[23].npy", report("1.npy", "2.npy", "3.npy")[1]
    )
    assert places and all(float(seconds) <= 7 for seconds in places)


def test_telemetry_shows_its_peak_its_trained_range_and_its_levels(tmp_path, box, report):
    rows = np.random.default_rng(0).normal([10, 76], [0.1, 0.5], (30_000, 2))
    options = {"fmt": "%.2f", "delimiter": ",", "header": "current,winding", "comments": ""}
    np.savetxt("well.csv", rows[:2000], **options)
    rows[9000:9008, 1] = 134.5
    np.savetxt("hot.csv", rows, **options)
    (tmp_path / "motor.toml").write_text(MOTOR, "utf-8")
    assert main(["train", "motor.toml", "well.csv", "-o", "motor.gwm"]) == 0
    _, html = report("hot.csv", model="motor.gwm")
    winding = charts_in(html)["winding"]
    assert max(winding["series"][0]["highest"]) == 134.5
    assert winding["note"].startswith("A point is 30 rows")
    low, high = winding["trained"]
    limits = {limit["severity"]: limit["value"] for limit in winding["limits"]}
    assert 74 < low < 76 < high < limits["warning"] < limits["danger"] == 120
    assert not re.search(r"\bbands?\b", html.partition("<style>")[0])


@pytest.mark.parametrize(("gain", "tone"), [(1, "neutral"), (30, "danger")])
def test_inspect_is_red_in_zone_d_and_never_green(tmp_path, box, gain, tone):
    (tmp_path / "box.toml").write_text(f'{BOX}[iso]\ngroup = 2\nsupport = "rigid"\n')
    np.save("r.npy", gain * Simulator(box, seed=1).read(6))
    assert main(["inspect", "box.toml", "r.npy", "--plots", "p.html"]) == 0
    tones = re.findall(r'class="verdict (\w+)', (tmp_path / "p.html").read_text())
    assert tones[0] == tone and "good" not in tones


def test_each_named_line_has_a_trend_with_its_limit(tmp_path, box, report):
    limit = '[[limit]]\nunit = "in/s"\nline = "input shaft"\nharmonic = 2\nwarning = 1\n'
    (tmp_path / "box.gwm").write_bytes(bundle(BOX + limit))
    write_recording(Simulator(box, seed=1), tmp_path / "well.wav", 15)
    charts = charts_in(report("well.wav")[1])
    assert {"1x input shaft, a1", "1x </script><b>stage mesh, a1", "Envelope, a1"} < set(charts)
    twice = charts["2x input shaft, a1"]
    assert (twice["unit"], twice["limits"][0]["value"]) == ("mm/s RMS", pytest.approx(25.4))


def test_a_released_bundles_baseline_is_drawn(box, report):
    folder = ROOT / "tests/released/bundles"
    _, html = report(str(folder / "gearbox-worn.wav"), model=str(folder / "gearbox.gwm"))
    spectrum = next(each for each in charts_in(html).values() if each["kind"] == "spectrum")
    measured, baseline = spectrum["traces"]
    highest = baseline["floor_hz"][np.argmax(baseline["floor"])]
    assert min(abs(np.array(measured["peak_hz"][:5]) - highest)) < baseline["resolution_hz"] * 2
