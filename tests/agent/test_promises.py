"""Over random histories: why alarms end, what is said of orders, and what may be learned."""

import random
from types import SimpleNamespace

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gearwarden.agent.context import ask
from gearwarden.agent.delivery import order_log
from gearwarden.agent.delivery.active_alarms import system_event
from gearwarden.agent.delivery.reporter import Reporter
from gearwarden.agent.delivery.saved_alarms import Cause
from gearwarden.agent.lifecycle.commands import Commands
from gearwarden.agent.lifecycle.life import Life, Plan, Settings, Trial
from gearwarden.agent.protocol.alarm_state import AlarmState, Seen, details_of
from gearwarden.agent.protocol.commands import (
    Command,
    Inquire,
    Ping,
    Refusal,
    Reply,
    Rollback,
    new_token,
)
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.agent.protocol.signing import Gatekeeper, sign
from gearwarden.models.events import SEVERITY_LEVEL, Condition, Event

KEY = Ed25519PrivateKey.generate()
SEVERITIES = list(SEVERITY_LEVEL)


class Bench:
    """A gateway's main thread on a clock that the test moves. `events` are those that it told."""

    def __init__(self, folder):
        self.now, self.events, self.reporter = 0.0, [], None
        self.config = SimpleNamespace(
            device="gw",
            state_dir=folder,
            mqtt=None,
            trusted_keys=(),
            report=SimpleNamespace(heartbeat_seconds=300),
        )

    def start(self):
        if self.reporter:
            self.reporter.close()
        self.reporter = Reporter(self.config, ["box"], "id", [self], lambda: self.now)

    def notify(self, message):
        if isinstance(message, Event) and message.machine == "box":
            self.events.append(message)


@pytest.fixture
def bench(tmp_path):
    made = Bench(tmp_path)
    made.start()
    yield made
    made.reporter.close()


@pytest.mark.parametrize("seed", range(6))
def test_an_alarm_clears_only_when_measured_and_a_listener_follows_it_exactly(bench, seed):
    chance, mirror, views = random.Random(seed), AlarmState(), [Seen("info")]
    learned = unsettled = False
    endings = set()
    for _ in range(250):
        alarms, told, before = bench.reporter.alarms["box"], len(bench.events), mirror.at(bench.now)
        order = OrderRecord(id=new_token(), kind="shelve", fate="waiting", by="ana", note="n")
        step = chance.choice(
            ["raise"] * 3 + ["clear"] * 2 + ["wait", "restart", "unsettle", "end", "act", "act"]
        )
        with_model, seen = chance.random() < 0.7, chance.choice(views[-3:])
        layer = chance.choice(["condition", "protection"])
        found = Condition(chance.choice(SEVERITIES), "words", {"layer": layer})
        if step in ("raise", "clear"):
            alarms.take([system_event("box", step, "vibration", found, "machine")], with_model)
        elif step == "wait":
            bench.now += chance.uniform(0, 100)
            bench.reporter.tick()
        elif step == "restart":
            bench.start()
        elif step == "unsettle":
            alarms.unsettle(Cause("model_changed", "another model", "ben"))
            unsettled = before.active
        elif step == "end":
            alarms.end(lambda _: True, Cause("new_baseline", "a repair", "ben"), unshelve=True)
        else:
            try:
                if chance.random() < 0.4:
                    alarms.acknowledge("vibration", seen, order)
                else:
                    alarms.shelve("vibration", chance.choice([0, 60]), seen, order)
            except Refusal:
                assert len(bench.events) == told
            bench.reporter.dispatcher.commit()

        for event in bench.events[told:]:
            details = details_of(event)
            if event.event == "raise":
                assert not mirror.active or event.level > mirror.level
                learned = (learned and mirror.active) or (with_model and layer == "condition")
                unsettled = False
                assert bool(event.evidence.get("shelved")) == bool(
                    mirror.shelf and event.level <= mirror.shelf.level
                )
            elif event.event == "clear":
                assert mirror.active
                measured = step == "clear" and (with_model or not learned) and not unsettled
                assert (details.ending == "measured") == measured
                assert measured or (details.by == "ben" and "withdrawn" in event.message)
                endings.add(details.ending)
            elif event.event in ("acknowledge", "shelve"):
                assert event.level <= SEVERITY_LEVEL[seen.severity]
                assert event.event == "shelve" or seen.since in (None, mirror.since)
            mirror = mirror.after(event, bench.now)
        owned = bench.reporter.alarms["box"]
        assert [a.state.phase(bench.now) for a in owned.active] == (
            [mirror.phase(bench.now)] if mirror.active else []
        )
        assert bool(owned.shelved()) == bool(mirror.at(bench.now).shelf)
        if mirror.active:
            views.append(Seen(SEVERITIES[mirror.level - 1], mirror.since))
    assert {"measured", "new_baseline"} <= endings


class Station:
    """Commands, with a machine whose queue the test works off, and a link that is the test's."""

    def __init__(self, bench):
        self.bench, self.done, self.replies = bench, [], []
        self.restart()

    def restart(self):
        self.bench.start()
        self.queue, reporter = [], self.bench.reporter
        changes = SimpleNamespace(
            roll_back=self.roll_back, tell_order=reporter.orders["box"].update
        )
        monitor = SimpleNamespace(
            ask=lambda work: ask(self.queue.append, work),
            changes=changes,
            store=SimpleNamespace(token=""),
        )
        context = SimpleNamespace(reporter=reporter, config=self.bench.config, post=lambda t: t())
        gatekeeper = Gatekeeper([KEY.public_key()], "gw", reporter.boot)
        self.commands = Commands(context, {"box": monitor}, gatekeeper, lambda *_: None)
        self.commands.client = self

    def roll_back(self, order):
        self.done.append(order.id)
        return order.became("done", "Done.")

    def publish(self, _topic, payload, qos):
        self.replies.append(msgspec.json.decode(payload, type=Reply))

    def signed(self, action, id=None, **fields):
        self.serial = getattr(self, "serial", 0) + 1
        heading = {"id": id or new_token(), "device": "gw", "machine": "box", "by": "ana"}
        boot = self.bench.reporter.boot
        return sign(Command(**heading, serial=self.serial, boot=boot, action=action, **fields), KEY)

    def query(self, action):
        self.commands.received(self.signed(action))
        return self.replies[-1]


@pytest.mark.parametrize("seed", range(6))
def test_no_order_is_done_twice_or_late_and_no_fate_that_is_told_proves_false(
    bench, seed, monkeypatch
):
    monkeypatch.setattr(order_log, "KEPT_ORDERS", 1000 if seed % 2 else 8)
    chance, station = random.Random(seed), Station(bench)
    sent, in_transit = {}, []  # by id: the mark and the end of the sender's patience
    for _ in range(300):
        done = len(station.done)
        match chance.choice(["send", "send", "repeat", "deliver", "deliver", "work", "other"]):
            case "send" | "repeat" as step:
                pong, open_ = station.query(Ping()), [i for i in sent if sent[i][1] > bench.now]
                id = chance.choice(open_[-2:]) if step == "repeat" and open_ else new_token()
                _, end = sent.setdefault(id, (pong.mark, bench.now + 30))
                deadline = pong.uptime_seconds + end - bench.now
                in_transit.append(station.signed(Rollback(), id, deadline=deadline))
            case "deliver" if in_transit:
                payload = in_transit.pop(chance.randrange(len(in_transit)))
                if chance.random() < 0.8:
                    station.commands.received(payload)
            case "work" if station.queue:
                station.queue.pop(0)()
            case "other" if chance.random() < 0.1:
                station.restart()
            case "other" if sent and chance.random() < 0.5:
                id = chance.choice(list(sent))
                station.query(Inquire(id, "rollback", "ana", sent[id][0]))
            case _:
                bench.now += chance.uniform(0, 12)
                station.commands.lapse_overdue()
        assert all(bench.now <= sent[id][1] + 1e-6 for id in station.done[done:])

    assert station.done and len(set(station.done)) == len(station.done)
    assert [details_of(event).order for event in bench.events] == station.done
    told = [reply.order for reply in station.replies if reply.order and reply.order.settled]
    assert {order.fate for order in told} == {"done", "lapsed"}
    assert all((order.fate == "done") == (order.id in station.done) for order in told)


def test_the_gateways_word_outranks_a_guess_whichever_comes_first():
    waiting = OrderRecord(id="a", kind="push", fate="waiting")
    guess = waiting.became("withdrawn", "")
    word = msgspec.structs.replace(waiting.became("done", ""), time="2027-01-01T00:00:00Z")
    assert guess.updated(word) == word.updated(guess) == word.updated(waiting) == word


@pytest.mark.parametrize("seed", range(20))
def test_a_rollback_undoes_any_change_and_no_failed_model_returns(seed):
    chance, life, failed = random.Random(seed), Life(), set()
    for number in range(60):
        before, name = life, f"m{number}"
        steps = ["install", "configure", "rebaseline", "roll back"]
        steps += {"learning": ["learned"], "trial": ["prove", "fail"]}.get(life.stage, []) * 3
        match step := chance.choice(steps):
            case "install":
                life = life.installed(name, life.current.settings, Trial())
            case "configure":
                life = life.configured(Settings(limits=name))
            case "rebaseline":
                life = life.learning(Plan(id=name, purpose="baseline", hours=1))
            case "roll back" if life.previous:
                life = life.rolled_back()
                assert life.rolled_back().current == before.current
            case "learned":
                life = life.learned(name)
            case "prove":
                life = life.proved()
            case "fail":
                failed.add(life.current.model)
                life = life.failed()
        if step in ("install", "configure", "rebaseline") and before.stage == "watching":
            assert life.rolled_back().current == before.current
        assert life.current.model not in failed
        assert (life.current == before.current) or life.changes > before.changes
        assert not life.trial or life.stage == "trial"
        # There is one folder of snapshots.
        plans = {setup.plan.id for setup in (life.current, life.previous) if setup and setup.plan}
        assert len(plans) <= 1


def test_a_restart_soon_ends_a_trouble_that_is_over_but_not_the_news_of_a_loss(bench):
    for alarm in ("agent.disk", "agent.state_lost"):
        bench.reporter.notices.give(alarm, Condition("warning", "Words."))
    bench.start()
    for now, left in ((3000, ["agent.state_lost"]), (3601, [])):
        bench.now = now
        bench.reporter.tick()
        assert [alarm.name for alarm in bench.reporter.alarms["_gateway"].active] == left
