"""Models fit their machines, settings can be pushed, and every push has a fate."""

import shutil
import threading
from types import SimpleNamespace

import pytest

from gearwarden.agent.delivery.dispatcher import UNNUMBERED
from gearwarden.agent.protocol.commands import Acknowledge, Rebaseline, Rollback
from gearwarden.agent.protocol.messages import State
from gearwarden.models.bundle.file import bundle_version
from gearwarden.tools.remote import rollout
from gearwarden.tools.remote.client import RemoteError
from gearwarden.tools.remote.pushes import Parcel, send, waiting_push
from support.broker import wait_for
from support.gateway import MACHINE, Gateway, Gearbox, bundle, machine_text, push

EVENTS, STATE = "gearwarden/gw/box/event", "gearwarden/gw/box/state"
DESCRIPTION, ORDERS = "gearwarden/gw/box/description", "gearwarden/gw/box/orders"
LOW = MACHINE.replace('unit = "m/s^2"', 'unit = "m/s^2"\nhigh = 0.01')
LIMITS = '[[limit]]\nunit = "mm/s"\nwarning = 450\n'


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def fate(heard, order, wanted):
    def listed():
        orders = (o for message in heard.messages(ORDERS) for o in message["orders"])
        return [o for o in orders if (o["id"], o["fate"]) == (order.id, wanted)]

    return wait_for(listed, f"{order.id} to be {wanted}")[-1]


def add_machine(gateway, name):
    (gateway.folder / f"{name}.toml").write_text(machine_text(name))
    with gateway.file.open("a") as text:
        text.write(f'[[monitor]]\nmachine = "{name}.toml"\nmodel = "box.gwm"\n')
        text.write(f'[monitor.source]\ntype = "serial-binary"\nport = "{name}-port"\n')
    return Gearbox(gateway.folder / f"{name}.toml", gateway.folder / f"{name}-port")


def test_another_machines_model_needs_its_machine_file_and_a_twins_says_whose_it_is(
    gateway, heard, cli, file
):
    pump = machine_text("pump").replace("1500", "2950")
    model = file("pump.gwm", bundle(pump))
    with gateway.gearbox(speed=20), gateway.online(heard):
        said = cli("push", model, "gw", "--machine", "box", status=1)
        assert "another machine, 'pump': 1500 rpm here, and 2950 rpm there" in said
        twin = file("twin.gwm", bundle(machine_text("box 7")))
        assert "a twin, 'box 7'" in cli("push", twin, "gw", "--machine", "box")
        heard.wait(DESCRIPTION, trained_on="box 7")
        cli("push", model, "gw", "--machine", "box", "--machine-file", file("pump.toml", pump))
        assert heard.wait(DESCRIPTION, trained_on="pump")["definition"]["rpm"] == 2950
        cli("rollback", "gw")
    assert heard.messages(DESCRIPTION)[-1]["definition"]["rpm"] == 1500


def test_a_models_other_limits_are_shown_and_a_pushed_machine_file_applies_them(
    gateway, heard, cli, file
):
    with gateway.gearbox(speed=20):
        with gateway.online(heard):
            said = cli("push", file("low.gwm", bundle(LOW)), "gw")
            assert "NOT in force" in said and "a1, high: none becomes 0.01" in said
            heard.wait(DESCRIPTION, lambda report: report["differences"])
            assert not gateway.stored(kind="machine", severity="danger")
            said = cli("push", file("two.toml", machine_text(channels=2)), "gw", status=1)
            assert "cannot change the sensors" in said
            cli("push", file("low.toml", LOW), "gw", "--note", "order 7")
            alarm = heard.wait(EVENTS, kind="machine", severity="danger")["alarm"]
        change = gateway.stored(event="order")[-1]
        assert "a1, high: none becomes 0.01" in change["message"]
        assert (change["evidence"]["by"], change["evidence"]["note"]) == ("ana", "order 7")
        gateway.machine_file.write_text(f"# A comment is no edit.\n{MACHINE}")
        with gateway.online(heard) as agent:
            assert agent.monitors["box"].store.machine.channels[0].high == 0.01
            assert "0.01 m/s^2 becomes none" in cli("rollback", "gw")
            ending = heard.wait(EVENTS, alarm=alarm, event="clear")["evidence"]
    assert ending["ending"] != "measured" and ending["by"] == "ana"


def test_limits_go_to_many_machines_and_yield_only_to_a_local_edit_of_limits(
    gateway, heard, cli, file
):
    def limits():
        agent = gateway.build()
        agent.abandon()
        return [limit.warning for limit in agent.monitors["box"].store.machine.limits]

    with gateway.gearbox(), add_machine(gateway, "box-2"), gateway.online(heard):
        heard.wait(STATE, state="running")
        assert "choose with --machine" in cli("push", file("l.toml", LIMITS), "gw", status=1)
        unfit = file("unfit.toml", LIMITS + "band = [10, 9000]\n")
        assert "half the sample rate" in cli("push", unfit, "gw", "--machine", "box", status=1)
        said = cli("push", file("l.toml", LIMITS), "gw", "--machine", "box*", "--soak", 0)
        assert said.count("overall velocity, warning: none becomes 450 mm/s") == 2
        heard.wait("gearwarden/gw/box-2/description", settings_from="ana")
    gateway.machine_file.write_text(MACHINE + '[[bearing]]\nname = "6309"\n')
    assert limits() == [450]
    gateway.machine_file.write_text(MACHINE + LIMITS.replace("450", "300"))
    assert limits() == [300]
    assert "that ana had pushed" in gateway.stored(alarm="agent.settings")[0]["message"]


def test_a_canary_that_does_not_judge_its_machine_fails(gateway, heard, cli, file, monkeypatch):
    monkeypatch.setattr(rollout, "JUDGING_SECONDS", 0)
    too_large = file("large.gwm", bundle(MACHINE, gain=9.81))
    with gateway.gearbox(speed=20), gateway.online(heard):
        heard.wait(STATE, state="running")
        said = cli("push", too_large, "gw", "gw-2", "--soak", 0.5, status=1)
    assert "gw-2: not sent" in said and f"{bundle_version(bundle())} is in use again" in said


@pytest.mark.parametrize(
    ("row_seconds", "state", "words"),
    [(60, "running", ""), (600, "running", "longer --timeout"), (60, "stopped", '"stopped"')],
)
def test_a_canary_with_slow_rows_is_given_their_time(monkeypatch, row_seconds, state, words):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(rollout, "time", clock)

    def read(*_):
        rows = int(clock.now // row_seconds) * (state == "running")
        return State(**UNNUMBERED, machine="box", state=state, connected=True, judged_windows=rows)

    pushing = rollout.Rollout(SimpleNamespace(state=read), Parcel(limits=()), "", 120, print)
    failing = rollout.canary_failing(read(), pushing._once_judged(("gw", "box")))
    assert words in failing and bool(failing) == bool(words)


def test_a_waiting_push_is_shown_replaced_and_withdrawn_with_a_trace(gateway, broker, heard, cli):
    with gateway.online(heard):
        assert "nothing waits" in cli("withdraw", "gw", status=1)
    with gateway.remote(broker) as remote:
        first = push(remote, "gw", "box", bundle(MACHINE, seed=2))
        with pytest.raises(RemoteError, match="still waits"):
            send(remote, "gw", "box", Parcel(limits=()))
        second = push(remote, "gw", "box", bundle(MACHINE, seed=3), by="ben")
        assert "replaces a waiting push by ana" in second.message
        assert waiting_push(remote, "gw", "box").by == "ben"
        assert "ana withdrew model" in cli("withdraw", "gw")
        assert waiting_push(remote, "gw", "box") is None
        assert not remote.retained(f"gearwarden-control/gw/chunk/{second.id}/0")
        third = send(remote, "gw", "box", Parcel(limits=()), by="cy")
        assert "replaces" not in third.message
        with gateway.online(heard):
            assert fate(heard, first, "withdrawn")["message"].startswith("ben sent model")
            taken_back = fate(heard, second, "withdrawn")
            assert (taken_back["by"], taken_back["message"]) == ("ben", "ana withdrew it.")
            assert remote.state("gw", "box").model == bundle_version(bundle())


def test_a_stuck_machine_holds_up_no_other_order_and_its_own_have_fates(
    gateway, broker, heard, cli
):
    release = threading.Event()
    with (
        add_machine(gateway, "fan"),
        gateway.online(heard) as agent,
        gateway.remote(broker) as remote,
    ):
        agent.monitors["box"].ask(release.wait)
        try:
            stuck = push(remote, "gw", "box", bundle(MACHINE, seed=2), timeout=0.1)
            heard.wait(ORDERS, lambda m: "checking" in m["orders"][-1]["message"])
            assert push(remote, "gw", "fan", bundle(MACHINE, seed=2)).fate == "done"
            remote.command("gw", "box", Acknowledge())
            late = remote.order("gw", "box", Rebaseline(), timeout=0.5)
            wait_for(lambda: remote.inquire("gw", "box", late).fate == "lapsed")
            assert "withdrew" in cli("withdraw", "gw", "--machine", "box")
            fate(heard, stuck, "withdrawn")
        finally:
            release.set()
        assert remote.state("gw", "box").model == bundle_version(bundle())


def test_two_people_who_return_to_one_model_do_not_undo_each_other(gateway, broker, heard, cli):
    good = bundle_version(bundle())
    with gateway.gearbox(speed=20), gateway.online(heard), gateway.remote(broker) as remote:
        push(remote, "gw", "box", bundle(MACHINE, seed=2))
        seen = remote.state("gw", "box")
        assert seen.rollback_to == f"model {good}"
        first, second = (remote.order("gw", "box", Rollback(), setup=seen.setup) for _ in "12")
        assert (first.fate, second.fate) == ("done", "refused")
        assert remote.order("gw", "box", Rollback(), id=first.id).fate == "done"  # pressed twice
        assert "already in use" in cli("rollback", "gw", "--to", good)
        assert remote.state("gw", "box").model == good
    assert len(gateway.stored(alarm="rollback")) == 1


def test_learning_is_set_aside_by_a_push_and_discarded_only_after_a_warning(
    gateway, broker, heard, cli
):
    with gateway.gearbox(speed=20), gateway.online(heard), gateway.remote(broker) as remote:
        assert "Only sensors" in cli("rebaseline", "gw", "box", "--hours", 1)
        progress = wait_for(lambda: remote.state("gw", "box").learning.progress)
        assert "would be discarded" in cli("rebaseline", "gw", "box", status=2)
        assert "set aside" in push(remote, "gw", "box", bundle(MACHINE, seed=2)).message
        cli("rollback", "gw")
        assert remote.state("gw", "box").learning.progress >= progress
        cli("rebaseline", "gw", "box", "--hours", 2000, "--yes")
        assert remote.state("gw", "box").learning.progress == 0


def test_a_push_to_a_gateway_that_was_reset_is_refused_in_its_log(tmp_path, broker, heard):
    gateway = Gateway(tmp_path / "gw", broker.url)
    with gateway.online(heard):
        pass
    with gateway.remote(broker) as remote:
        order = push(remote, "gw", "box", bundle(MACHINE, seed=2))
    shutil.rmtree(gateway.state)
    with gateway.online(heard):
        assert "reset" in fate(heard, order, "refused")["message"]
