"""Orders from the page to a real agent, and what the page says became of them."""

import json
from contextlib import contextmanager

import pytest
import soundfile
from playwright.sync_api import expect

from gearwarden.agent.protocol.commands import Rollback, new_token
from gearwarden.models.bundle.file import bundle_version
from gearwarden.tools.console import actions, alarm_acts, dispatcher
from gearwarden.tools.console.users import Users
from gearwarden.tools.remote import client
from gearwarden.tools.remote.client import Remote
from gearwarden.tools.remote.keys import load_private_key
from gearwarden.tools.remote.pushes import Parcel, send, withdraw
from support.broker import DEADLINE, wait_for
from support.console_pages import begin, follow, press
from support.fleet import console_here
from support.gateway import Gateway, bundle, machine_text
from support.link import PoorLink
from support.shipped_broker import by_certificate

SHORT_BASELINE = "baseline_hours = 0.5"
BOX = "/machine?device=gw&machine=box&tab=model"


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(actions, "ANSWER_SECONDS", DEADLINE)
    monkeypatch.setattr(alarm_acts, "ANSWER_SECONDS", DEADLINE)
    monkeypatch.setattr(client, "STATUS_SECONDS", DEADLINE)
    monkeypatch.setattr(dispatcher, "ASK_AGAIN_SECONDS", 0.2)


@contextmanager
def plant(tmp_path, broker, url=None, **options):
    gateway = Gateway(tmp_path / "gw", url or broker.url, **options)
    key = load_private_key(gateway.key_file)
    with (
        console_here(tmp_path / "console", broker.settings(), key) as site,
        gateway.gearbox(speed=5) as gearbox,
    ):
        yield gateway, gearbox, site


def order(site, action, **form):
    return site.fetch(f"/machine/{action}?device=gw&machine=box", json.dumps(form).encode())


def fates(site):
    return [(row["action"], row["fate"]) for row in site.table("/activity.csv")]


def state(site):
    machine = site.console.fleet.find("gw", "box")
    return machine and machine.description and machine.state


def danger(site):
    query = "SELECT id FROM episodes WHERE severity = 'danger' AND ended IS NULL"
    return f"/alarms/{wait_for(lambda: site.query(query), 'a danger')[0][0]}"


@pytest.mark.slow
def test_every_button_reaches_a_real_agent_through_the_shipped_broker(tmp_path, shipped, page):
    own, operator = by_certificate(shipped, "gw"), by_certificate(shipped, "@operator")
    keys = [f'{name} = "{getattr(own, name)}"' for name in ("ca_file", "cert_file", "key_file")]
    gateway = Gateway(tmp_path / "gw", own.url, mqtt="\n".join(keys), monitor=SHORT_BASELINE)
    key, first, second = load_private_key(gateway.key_file), bundle(), bundle(seed=2)
    Users(tmp_path / "console").add("ben", "a long password")
    with (
        console_here(tmp_path / "console", operator, key) as site,
        gateway.gearbox(speed=3) as gearbox,
        gateway.in_process(),
    ):
        page.goto(site.address)
        page.get_by_label("Name").fill("ben")
        page.get_by_label("Password").fill("a long password")
        page.get_by_role("button", name="Log in").click()
        follow(page, "box")
        expect(page.get_by_role("button", name="Capture now")).to_be_enabled()
        press(page, "Push model", "chosen file", file=b"junk")
        press(page, "Push model", bundle_version(second), file=second)
        expect(page.locator(".facts code")).to_have_text(bundle_version(second))
        press(page, "Roll back", "in use again", "not better")
        expect(page.locator(".facts code")).to_have_text(bundle_version(first))
        press(page, "Capture now", "Captured")

        gearbox.broken = True
        follow(page, "Evidence and waveform →", ".verdict.danger")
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
        gearbox.broken = False
        begin(page, "New baseline")
        expect(page.locator("dialog")).to_contain_text("It takes 0.5 hours of running")
        press(page, "New baseline", "new baseline", "repaired")
        expect(page.locator(".verdict.learning")).to_contain_text("of running still needed")
        wait_for(lambda: list(gateway.state.glob("machines/box/baseline/**/*.wav")), "a snapshot")
        press(page, "New baseline", "would be discarded", "again")
        expect(page.locator("dialog .primary")).to_have_text("Go ahead anyway")
        page.click("dialog .primary")
        expect(page.locator("dialog")).to_be_hidden()
        with Remote(operator, key, "ana") as command_line:
            command_line.command("gw", "box", Rollback())

        follow(page, "Activity", "header")
        done = ["Push", "Rollback", "Capture", "Acknowledged", "Note", "Shelved", "Unshelved"]
        done += ["New baseline"] * 3 + ["Rollback"]
        expect(page.locator("tbody td:nth-child(3)")).to_contain_text(done[::-1])
        expect(page.locator("tbody td:nth-child(2)")).to_have_text(["ana"] + ["ben"] * 10)
        expect(page.locator(".fate")).to_have_text(["Done"] * 2 + ["Refused"] + ["Done"] * 7)


def test_what_is_done_while_the_gateway_is_away_holds_and_reaches_it(tmp_path, broker):
    with plant(tmp_path, broker) as (gateway, gearbox, site):
        gearbox.broken = True
        with gateway.in_process():
            alarm = danger(site)
            assert site.text(f"{alarm}/shelve", b"{}") == "Shelved."
        site.wait_text(BOX, "the gateway is silent")
        assert "will be told" in site.text(f"{alarm}/unshelve", b"{}")
        form = json.dumps({"id": new_token(), "note": "on my way"}).encode()
        site.text(f"{alarm}/acknowledge", form)
        assert site.text(f"{alarm}/acknowledge", form) == "Acknowledged already."
        assert fates(site)[1:] == [("unshelve", "waiting"), ("acknowledge", "waiting")]
        with gateway.in_process():
            assert gateway.wait_stored(event="acknowledge")["evidence"]["note"] == "on my way"
            wait_for(lambda: site.count("journal WHERE who NOT NULL AND event NOT NULL") == 3)
            wait_for(lambda: not state(site).shelved)
        assert fates(site) == [(act, "done") for act in ("shelve", "unshelve", "acknowledge")]
        (row,) = site.table("/alarms.csv?q=danger+vibration")
        assert (row["standing"], row["notes"].count("on my way")) == ("acknowledged", 1)


def test_a_waiting_model_shows_and_can_be_withdrawn_and_two_rollbacks_are_one(
    tmp_path, broker, page
):
    with plant(tmp_path, broker) as (gateway, _, site):
        with gateway.in_process():
            wait_for(lambda: state(site))
        site.wait_text(BOX, "the gateway is silent")
        with gateway.remote(broker) as command_line:
            send(command_line, "gw", "box", Parcel(bundle(seed=2)))
        page.goto(site.address + BOX)
        expect(page.locator(".order")).to_contain_text("Push by ana")
        begin(page, "Withdraw")
        page.click("dialog .primary")
        expect(page.locator(".order .fate")).to_have_text("Withdrawn")
        press(page, "Push model", "waits at the broker", file=bundle(seed=2))
        expect(page.get_by_role("button", name="Push model")).to_be_disabled()
        with gateway.in_process():
            wait_for(lambda: fates(site) == [("push", "withdrawn"), ("push", "done")])
            seen = wait_for(lambda: state(site).previous_model and state(site)).setup
            assert [order(site, "rollback", setup=seen)[0] for _ in range(2)] == [200, 409]
            wait_for(lambda: state(site).model == bundle_version(bundle()))


def test_a_push_taken_back_at_the_command_line_waits_no_longer(tmp_path, broker):
    def shown():
        site.fetch(BOX)
        return [fate for _, fate in fates(site)]

    with plant(tmp_path, broker) as (gateway, _, site), gateway.remote(broker) as command_line:
        with gateway.in_process():
            wait_for(lambda: state(site))
        send(command_line, "gw", "box", Parcel(limits=()))
        wait_for(lambda: shown() == ["waiting"])
        send(command_line, "gw", "box", Parcel(limits=()))
        wait_for(lambda: shown() == ["withdrawn", "waiting"])
        withdraw(command_line, "gw", "box")
        wait_for(lambda: shown() == ["withdrawn", "withdrawn"])


def test_an_order_whose_answer_is_lost_waits_and_is_never_called_failed(
    tmp_path, broker, monkeypatch
):
    monkeypatch.setattr(actions, "LONGEST_ANSWER_SECONDS", 0)
    with (
        PoorLink(broker) as link,
        plant(tmp_path, broker, link.url) as (gateway, _, site),
        gateway.in_process(),
    ):
        wait_for(lambda: state(site))
        link.delay = 0.2
        form = {"id": new_token(), "note": "repaired"}
        assert order(site, "rebaseline", **form)[0] == 202
        assert "still waiting" in order(site, "rebaseline")[1]
        gateway.wait_stored(event="order")
        link.cut()
        heard = set()
        wait_for(lambda: heard.update(fates(site)) or ("rebaseline", "done") in heard)
        assert heard <= {("rebaseline", "waiting"), ("rebaseline", "done")}
        wait_for(lambda: order(site, "rebaseline", **form)[0] == 200)
        assert len(fates(site)) == len(gateway.stored(event="order")) == 1


def test_limits_are_set_from_the_page_and_say_who_changed_what(tmp_path, broker, page):
    with plant(tmp_path, broker) as (gateway, _, site), gateway.in_process():
        wait_for(lambda: state(site))
        page.goto(f"{site.address}/limits")
        page.get_by_role("button", name="Tick all").click()
        page.get_by_label("Unit").fill("bar")
        page.get_by_label("Danger").fill("0.001")
        page.get_by_role("button", name="Set limit").click()
        expect(page.locator(".editor .problem")).to_contain_text("no channel can give")
        assert fates(site) == []
        page.get_by_label("Unit").fill("mm/s")
        page.get_by_label("Why").fill("as the maker asks")
        page.get_by_role("button", name="Set limit").click()
        expect(page.locator("tbody .fate")).to_have_text("Done")
        expect(page.locator("tbody td").nth(1)).to_have_text("Overall velocity: danger 0.001 mm/s")
        danger(site)
        page.reload()
        page.get_by_role("button", name="Tick all").click()
        page.get_by_role("button", name="Remove limit").click()
        expect(page.locator("tbody td").nth(1)).to_have_text("None")
        assert [row["note"] for row in site.table("/activity.csv")] == [
            "Overall velocity: danger 0.001 mm/s (was none). as the maker asks",
            "Overall velocity: none (was danger 0.001 mm/s).",
        ]


@pytest.mark.slow
def test_one_sensor_is_relearned_and_a_new_duty_is_accepted_from_the_page(tmp_path, broker, page):
    with (
        plant(tmp_path, broker, machine=machine_text(channels=2)) as (gateway, gearbox, site),
        gateway.in_process(),
    ):
        wait_for(lambda: state(site))
        page.goto(site.address + BOX)
        begin(page, "Relearn a sensor")
        page.get_by_label("Sensor").select_option("a2")
        page.click("dialog .primary")
        expect(page.locator(".verdict.learning")).to_contain_text("Relearning a2")
        begin(page, "Roll back")
        page.click("dialog .primary")
        expect(page.locator(".verdict.learning")).to_have_count(0)

        gearbox.broken = True
        wait_for(lambda: any(alarm.event.evidence.get("fault") for alarm in state(site).alarms))
        expect(page.locator(".verdict.danger")).to_be_visible()
        press(page, "This is normal", "names a defect", "as built")
        page.get_by_role("button", name="Go ahead anyway").click()
        wait_for(lambda: fates(site)[2:] == [("accept", "refused"), ("accept", "done")])
        site.wait_text("/alarms", "accepted as normal")
