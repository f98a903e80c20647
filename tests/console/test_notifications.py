"""Messages to people, through a real SMTP server on loopback."""

import json
import sqlite3
import subprocess
import sys
import threading
import time

import msgspec
import pytest

from gearwarden.agent.notify import calls, destination, notifier, people
from gearwarden.agent.notify.notifier import Notifier
from gearwarden.agent.notify.output import _Queue
from gearwarden.agent.notify.settings import load_notify
from gearwarden.agent.notify.wording import compose
from gearwarden.agent.protocol.alarm_state import AlarmState, Shelf
from gearwarden.models.events import Event
from gearwarden.tools.cli import main
from support.broker import wait_for
from support.fleet import Reporter, console_here, receiver
from support.gateway import Gateway
from support.mail import PASSWORD, mail_server

ANA, BEN = "ana@example.com", "ben@example.com"
FINDING = "The outer race of 6309 is damaged. Plan to change it. It is 14 dB over."
ONE_ROUTE = 'digest_seconds = 0\n[[route]]\nname = "all"\nurl_file = "mail.url"\n'


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(people, "LULL_SECONDS", 0)
    monkeypatch.setattr(destination, "LONGEST_RETRY_SECONDS", 0.1)


@pytest.fixture
def mail():
    with mail_server() as running:
        yield running


def settings_file(folder, url, text=ONE_ROUTE):
    (folder / "mail.url").write_text(f"{url}\n")
    (folder / "notify.toml").write_text(f'link = "https://console.example/"\n{text}')
    return folder / "notify.toml"


def notifying(folder, broker):
    notify = load_notify(folder / "notify.toml")
    return console_here(folder / "console", broker.settings(), notify=notify)


class Rules:
    """The notifier and one route, with time in the test's hands and nothing sent."""

    def __init__(self, folder, text=ONE_ROUTE):
        settings = load_notify(settings_file(folder, "json://127.0.0.1:1", text))
        (self.people,) = people.open_routes(settings)
        self.notifier = Notifier([self.people], settings.repeat_minutes)
        self.db, self.gateway, self.state = sqlite3.connect(":memory:"), Reporter(), AlarmState()
        self.db.executescript(calls.SCHEMA)

    def event(self, now, *what, **fields):
        event = msgspec.json.decode(self.gateway.event(*what, **fields)[1], type=Event)
        self.state = self.state.after(event, now)
        self.notifier.announce(self.db, event, self.state, now, "/alarms/1", [event.machine])

    def waiting(self):
        return list(calls.oldest(self.db, "all", 1000).values())

    def causes_by(self, now):
        self.notifier.review(self.db, lambda _: self.state, now)
        return [call.cause for call in self.waiting()]


@pytest.fixture
def rules(tmp_path):
    made = Rules(tmp_path)
    yield made
    made.db.close()


def test_each_route_gets_its_alarms_with_the_finding_the_advice_and_a_link(
    tmp_path, broker, send, mail
):
    on_call = '[[route]]\nname = "on call"\nurl_file = "ben.url"\nseverity = "danger"\n'
    settings_file(tmp_path, mail.url(ANA), f'{ONE_ROUTE}{on_call}machines = ["ÖL*"]')
    (tmp_path / "ben.url").write_text(mail.url(BEN))
    pump, fan = Reporter("gw-1", "Ölpumpe"), Reporter("gw-2", "fan")
    with notifying(tmp_path, broker) as site:
        send(pump.event(severity="info", alarm="change"), pump.event(message=FINDING))
        first = mail.wait()
        assert first["Subject"] == "WARNING at Ölpumpe: The outer race of 6309 is damaged"
        assert FINDING in first.get_content()
        link = first.get_content().split()[-1]
        assert FINDING in site.text(link.removeprefix("https://console.example"))
        send(fan.event(severity="danger"))
        assert mail.wait(2, ANA)["Subject"].startswith("DANGER at fan")
        send(pump.event(severity="danger"))
        assert mail.wait(1, BEN)["Subject"].startswith("DANGER at Ölpumpe")
        send(pump.event("clear", "danger"))
        assert mail.wait(2, BEN)["Subject"].startswith("Ended (danger) at Ölpumpe")


def test_a_storm_waits_on_disk_goes_as_one_and_a_full_mailbox_delays_no_other(
    tmp_path, broker, send, mail, caplog
):
    settings_file(tmp_path, mail.url(ANA, BEN))
    fleet = [Reporter(f"gw-{i}", f"pump-{i}") for i in range(40)]
    mail.full = {ANA, BEN}
    with notifying(tmp_path, broker) as site:
        send(*(each.event() for each in fleet), fleet[7].event(severity="danger"))
        wait_for(lambda: site.count("calls") == 82)
        shown = site.wait_text("/", f"The route all ({ANA}) is failing") + site.text("/metrics")
    with notifying(tmp_path, broker) as site:
        mail.full = {ANA}
        digest = mail.wait(1, BEN)
        wait_for(lambda: site.count("calls") == 41)
        mail.full = set()
        site.wait_text("/metrics", f'notifications_queued{{route="all ({ANA})"}} 0')
    assert digest["Subject"] == "40 alarms (1 danger, 39 warning). Worst: DANGER at pump-7"
    assert all(each.machine in digest.get_content() for each in fleet)
    assert (len(mail.to(ANA)), len(mail.to(BEN))) == (1, 1)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "console").iterdir())
    ours = [record.getMessage() for record in caplog.records if record.name != "mail.log"]
    assert "s3cret" not in shown + str(ours) + stored.decode("latin-1")


def test_a_danger_repeats_until_it_is_acknowledged_and_a_warning_does_not(rules):
    rules.event(0)
    assert rules.causes_by(9000) == ["raised"]
    rules.event(10_000, "raise", "danger")
    rules.event(11_000, "update", "danger")
    assert rules.causes_by(13_599) == ["raised"] * 2
    assert rules.causes_by(13_600) == rules.causes_by(17_000) == ["raised", "raised", "reminder"]
    rules.event(17_000, "acknowledge", "danger", evidence={"by": "ana"})
    assert len(rules.causes_by(99_000)) == 3


def test_a_fault_that_is_named_later_is_told_once(rules):
    rules.event(0)
    for now in (1, 2):
        rules.event(now, "update", evidence={"fault": "cage"})
    assert rules.causes_by(3) == ["raised", "named"]


@pytest.mark.parametrize(
    "during, afterwards",
    [
        ([], "unshelved"),
        (["clear", "raise"], "unshelved"),
        (["clear", "raise", "clear"], "cleared"),
    ],
)
def test_a_shelving_holds_everything_back_and_its_end_tells_how_things_stand(
    rules, during, afterwards
):
    rules.event(0, "raise", "danger")
    rules.state = rules.state.shelved(Shelf(3, 8 * 3600))
    rules.notifier.hold(rules.db, ("gw", "box", "vibration"))
    for now, change in enumerate(during, 100):
        rules.event(now, change, "danger")
    assert rules.causes_by(8 * 3600 - 1) == ["raised"]
    assert rules.causes_by(8 * 3600 + notifier.SETTLE_SECONDS) == ["raised", afterwards]


def test_alarms_gather_between_messages_but_the_first_danger_does_not_wait(tmp_path, monkeypatch):
    rules = Rules(tmp_path, ONE_ROUTE.replace("= 0", "= 3600"))
    monkeypatch.setattr(rules.people, "deliver", lambda letter: None)
    due = []
    for number, severity in enumerate(["warning", "warning", "danger", "danger"]):
        rules.state = AlarmState()
        rules.event(0, "raise", severity, f"alarm{number}")
        due.append(rules.people.is_due(batch := rules.waiting()[-1:]))
        if due[-1]:
            rules.people.send(batch)
    rules.db.close()
    assert due == [True, False, True, False]


def test_one_that_came_and_went_before_it_was_sent_still_says_what_was_found(rules):
    rules.event(0, message=FINDING)
    rules.event(1, "clear")
    subject, body, _ = compose(rules.waiting(), None)
    assert subject.startswith("Ended (warning)") and FINDING in body and "since ended" in body


def test_a_devices_text_stays_text(tmp_path, broker, send, mail):
    text = "<b>x</b> @everyone\r\nBcc: ben@example.com\r\n\r\n.\r\nDANGER at mill"
    with receiver([]) as (url, posts):
        push = '[[route]]\nname = "phone"\nurl_file = "push.url"'
        settings_file(tmp_path, mail.url(ANA) + "&format=html", ONE_ROUTE + push)
        (tmp_path / "push.url").write_text(url.replace("http", "ntfy") + "?mode=private")
        with notifying(tmp_path, broker):
            send(Reporter(machine=text).event(message=text))
            message, ((_, pushed, _),) = mail.wait(), wait_for(lambda: posts)
    assert "Bcc" not in message and len(mail.messages) == 1
    assert message["Subject"].startswith("WARNING at <b>x</b> @everyone Bcc:")
    assert "<b>" not in message.get_body(("html",)).get_content()
    assert pushed["topic"] == "hook" and "@everyone" not in json.dumps(pushed)
    assert "\nDANGER" not in pushed["message"]


def test_the_command_sends_a_test_and_names_a_failure_without_the_secret(tmp_path, mail, capsys):
    file = str(settings_file(tmp_path, mail.url(ANA)))
    assert main(["notify", file]) == 0
    assert "warnings and dangers of every machine" in mail.wait().get_content()
    settings_file(tmp_path, mail.url(ANA, password=f"old {PASSWORD}"))
    assert main(["notify", file]) == 1
    settings_file(tmp_path, f"nonsense://{PASSWORD}")
    assert main(["notify", file]) == 2
    settings_file(tmp_path, "", ONE_ROUTE.replace("mail.url", mail.url(ANA)))
    assert main(["notify", file]) == 2
    printed = "".join(capsys.readouterr())
    for words in (f"all ({ANA}): sent", "535", "not a URL that Apprise knows", "keep the URL"):
        assert words in printed
    assert "s3cret" not in printed


def test_a_gateway_with_no_broker_tells_a_person_once_across_a_restart(tmp_path, mail):
    route = ONE_ROUTE.replace("[[route", "[[notify.route")
    gateway = Gateway(tmp_path, tables=f"[notify]\n{route}")
    (tmp_path / "mail.url").write_text(mail.url(ANA))
    mail.full = {ANA}
    with gateway.gearbox(speed=5) as gearbox:
        gearbox.broken = True
        with gateway.in_process():
            gateway.wait_stored(severity="danger")
        mail.full = set()
        with gateway.in_process():
            assert "DANGER at box, gateway gw" in mail.wait().get_content()
    assert sum(each["Subject"].startswith("DANGER") for each in mail.messages) == 1


def test_a_message_under_way_at_a_stop_is_not_kept_for_the_next_start(tmp_path, rules, monkeypatch):
    store, stopping, under_way = _Queue(tmp_path / "queue.db"), threading.Event(), threading.Event()

    def deliver(letter):
        under_way.set()
        stopping.wait()
        time.sleep(0.1)

    monkeypatch.setattr(rules.people, "deliver", deliver)
    rules.event(0, "raise", "danger")
    with store.write() as db:
        rules.people.enqueue(db, *rules.waiting())
    threading.Thread(target=rules.people.run, args=(store, stopping), daemon=True).start()
    assert under_way.wait(30)
    stopping.set()
    rules.people.finish()
    with store.write() as db:
        assert calls.count(db, "all") == 0
    store.close()


def test_an_agent_with_no_route_loads_none_of_it():
    script = "import sys, gearwarden.agent.service; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "apprise" not in loaded
    assert [name for name in loaded if ".notify." in name] == ["gearwarden.agent.notify.settings"]
