"""The analyst's limits, changed on many machines at once."""

import sqlite3
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.requests import Request

from gearwarden.agent.protocol.commands import Text, new_token
from gearwarden.agent.protocol.messages import MachineReport, machine_topic
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import AlarmSettings, Limit, Machine, check_machine
from gearwarden.models.toml_file import convert_table
from gearwarden.tools.console import alarm_history, orders
from gearwarden.tools.console.actions import Actions
from gearwarden.tools.console.fleet import Watched
from gearwarden.tools.console.forms import WAITING, Answer, Form
from gearwarden.tools.console.rendering import page
from gearwarden.tools.console.service import Console
from gearwarden.tools.console.web import actions_of, console_of
from gearwarden.tools.console.words import limits_in_words
from gearwarden.tools.remote.client import Remote
from gearwarden.tools.remote.pushes import Parcel

MOST_MACHINES = 500
MOST_NAMED = 5


class Chosen(Struct, frozen=True):
    id: int
    setup: Text | None = None


class LimitForm(Struct, frozen=True):
    machines: Annotated[list[Chosen], Meta(max_length=MOST_MACHINES)] = []
    what: Literal["overall", "band", "line", "least"] = "overall"
    remove: bool = False
    unit: Text = ""
    warning: float | None = None
    danger: float | None = None
    delay: float | None = None
    least: float | None = None
    channel: Text | None = None
    low_hz: float | None = None
    high_hz: float | None = None
    line: Text | None = None
    harmonic: int = 1
    note: Annotated[str, Meta(max_length=1000)] = ""


@page("limits.html")
def limits(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    words = alarm_history.folded(request.query_params.get("q", "")).split()
    found = [
        machine
        for machine in console_of(request).fleet.in_service()
        if all(word in alarm_history.folded(f"{machine.name} {machine.device}") for word in words)
    ]
    shown = sorted(found, key=lambda machine: (machine.name, machine.device))[:MOST_MACHINES]
    definitions = [machine.description.definition for machine in shown if machine.description]
    barrier = actions_of(request).dispatcher.barrier
    return {
        "rows": [(m, barrier(m.device), _last_push(db, m)) for m in shown],
        "left_out": len(found) - len(shown),
        "lines": sorted({line.name for each in definitions for line in each.lines()}),
        "channels": sorted({channel.name for each in definitions for channel in each.channels}),
    }


def change_limits(console: Console, actions: Actions, who: str, form: LimitForm) -> Answer:
    """Nothing is sent unless the change suits every chosen machine."""
    fleet = {machine.id: machine for machine in console.fleet.in_service()}
    if not form.machines or any(chosen.id not in fleet for chosen in form.machines):
        raise InputError("choose the machines in the list")
    if form.what != "least":
        _limit(form)
    changes, problems = [], []
    for chosen in form.machines:
        machine = fleet[chosen.id]
        try:
            if words := _describe_change(console, actions, machine, form):
                changes.append((machine, Form(new_token(), words, setup=chosen.setup or None)))
        except InputError as error:
            problems.append(f"{machine.name} ({machine.device}): {error}")
    if problems:
        more = f"\nand {len(problems) - MOST_NAMED} more" if problems[MOST_NAMED:] else ""
        raise InputError("nothing was changed.\n" + "\n".join(problems[:MOST_NAMED]) + more)
    for machine, order in changes:
        actions.send(machine, who, order, partial(_pack, machine, form))
    if not changes:
        return Answer("Nothing was sent: the chosen machines are set that way already.")
    count = f"{len(changes)} machine{'s' * (len(changes) > 1)}"
    return Answer(f"On its way to {count}. The list shows what each gateway answers.", WAITING)


def _describe_change(console: Console, actions: Actions, machine: Watched, form: LimitForm) -> str:
    """From what to what; empty if nothing would change."""
    if barrier := actions.dispatcher.barrier(machine.device):
        raise InputError(barrier)
    if machine.description is None:
        raise InputError("its gateway has not described it yet")
    with console.database.read() as db:
        if (last := _last_push(db, machine)) and not last.record.settled:
            raise InputError("an earlier push is still waiting; withdraw it on the machine's page")
    old = machine.description.definition
    new = changed_by(old, form)
    check_machine(new, "it would not act", machine.description.sample_rate)
    before, after = limits_in_words(old), limits_in_words(new)
    changes = [
        f"{name}: {after.get(name, 'none')} (was {before.get(name, 'none')})."
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    return " ".join([*changes, form.note]).strip()[:2000] if changes else ""


def changed_by(machine: Machine, form: LimitForm) -> Machine:
    if form.what == "least":
        table: dict[str, object] = {"least_amplitude": form.least or 0, "unit": form.unit}
        alarm = convert_table({} if form.remove else table, AlarmSettings, "the form")
        return replace(machine, alarm=replace(alarm, scorers=machine.alarm.scorers))
    new = _limit(form)
    covered = set(machine.limit_indices(new))
    kept = []
    for old in machine.limits:
        others = [i for i in machine.limit_indices(old) if i not in covered]
        if old.subject != new.subject or others == machine.limit_indices(old):
            kept.append(old)
        elif others:  # it goes on for the channels that the new one leaves out
            kept.append(replace(old, channels=tuple(machine.channels[i].name for i in others)))
    return replace(machine, limits=tuple(kept if form.remove else [*kept, new]))


def _limit(form: LimitForm) -> Limit:
    table: dict[str, Any] = {"unit": form.unit, "channels": [form.channel] if form.channel else []}
    if form.remove:
        table["danger"] = 1  # only its subject counts
    else:
        table |= {"warning": form.warning, "danger": form.danger, "delay": form.delay}
    if form.what == "band":
        if form.low_hz is None or form.high_hz is None:
            raise InputError("give both ends of the band")
        table["band"] = [form.low_hz, form.high_hz]
    elif form.what == "line":
        table |= {"line": form.line or "", "harmonic": form.harmonic}
    return convert_table(table, Limit, "the limit")


def _pack(machine: Watched, form: LimitForm, remote: Remote) -> Parcel:
    """From the broker's copy: ours may be behind a backlog, and undo another person's change."""
    topic = machine_topic(machine.device, machine.name, "description")
    if (report := remote.latest(topic, MachineReport)) is None:
        raise InputError("the broker holds no description of the machine")
    new = changed_by(report.definition, form)
    return Parcel(machine=new) if form.what == "least" else Parcel(limits=new.limits)


def _last_push(db: sqlite3.Connection, machine: Watched) -> orders.Order | None:
    recent = "device = ? AND machine = ? ORDER BY time DESC LIMIT 20"
    found = orders.select(db, recent, (machine.device, machine.name))
    return next((order for order in found if order.record.kind == "push"), None)
