"""The condition report: the verdict first, then the evidence, then the model behind it."""

from pathlib import Path

import numpy as np

from gearwarden.models.events import Event, iso_time
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.spectra import cursors
from gearwarden.tools.charts import wording
from gearwarden.tools.charts.machine_trends import (
    SCORERS_NOTE,
    TRI_CAVEAT,
    MachineTrends,
    gear_rows,
)
from gearwarden.tools.charts.page import Bullets, Facts, Note, Row, Section, Table, Verdict
from gearwarden.tools.charts.runs import runs_figure
from gearwarden.tools.charts.signals import channel_figures, waterfall_figure, waveform_figure
from gearwarden.tools.charts.trend import Mark, Timeline
from gearwarden.tools.reports.digest import Moment, Survey
from gearwarden.tools.training.summary import describe

MOST_CHANNELS = 8
WINDOWS_FOR_A_SHARE = 4  # in each recording


def verdicts(survey: Survey) -> list[Verdict]:
    """Worst first."""
    active = sorted(survey.active.values(), key=lambda e: (-e.level, e.kind != "machine"))
    banners = [
        Verdict(e.severity, f"{e.severity.capitalize()} · {_title(e)}", e.message) for e in active
    ]
    if survey.damaged:
        listed = " ".join(f"{error}." for error in survey.damaged[:10])
        banners.append(Verdict("warning", "Not every recording could be read", listed))
    if any(event.severity != "info" for event in active):
        return banners
    if worst := survey.worst_event:
        detail = f"The worst was a {worst.severity}: {worst.message}"
        lead = Verdict("warning", "Alarms were raised, and have cleared", detail)
    elif survey.last_judged is None:
        lead = Verdict("info", "No verdict", "The machine never ran steadily in these recordings.")
    else:
        lead = Verdict("good", "No alarm", "Nothing in these recordings calls for action.")
    return [lead, *banners]


def report_sections(survey: Survey) -> list[Section]:
    model, machine = survey.model, survey.model.machine
    marks = [
        Mark(survey.position(moment), event.severity, f"{event.severity}: {_title(event)}")
        for moment, event in survey.events
        if event.event == "raise"
    ]
    if survey.dated:
        timeline = Timeline(survey.by_time, "utc", marks)
    else:
        timeline = Timeline(survey.by_signal, "seconds" if model.sample_rate else "rows", marks)
    trends = MachineTrends(timeline, machine, model.limits())
    scorers = trends.scorers()
    if 1 < len(survey.runs.names) <= survey.states.total() / WINDOWS_FOR_A_SHARE:
        runs = runs_figure(survey.runs.names, survey.runs.shares())
        scorers.append(runs | {"layout": runs["layout"] | {"height": 280}})
    sections = [
        Section("", verdicts(survey)),
        Section("Summary", [_facts(survey), Row(trends.overview())]),
        Section("Alarms", _alarms(survey)),
        Section("Spectra", _spectra(survey)),
        Section("Trends", [Row(trends.measurements())]),
        Section("Scorers", [Row(scorers), Note(SCORERS_NOTE)] if scorers else []),
        Section("Control charts", [Row(charts)] if (charts := trends.control_charts()) else []),
        Section("The machine", _parts(survey, machine)),
        Section("What training learned", [Bullets(describe(model))]),
    ]
    return [section for section in sections if section.items]


def _title(event: Event) -> str:
    return wording.headline(event.alarm, event.evidence)


def _when(survey: Survey, moment: Moment) -> str:
    if survey.dated and moment.time is not None:
        return iso_time(moment.time)[:19].replace("T", " ")
    number = f"{moment.signal_seconds:,.1f}".removesuffix(".0")
    return f"{number} s" if survey.model.sample_rate else f"row {number}"


def _facts(survey: Survey) -> Facts:
    facts: dict[str, object] = {}
    if (last := survey.last_judged) and last.health is not None:
        facts["Health at the end"] = f"{last.health:.0f} of 100"
        if last.prognosis:
            facts["To the danger limit, if the trend holds"] = wording.outlook(last.prognosis)
    if "health" in survey.by_signal.columns:
        facts["Lowest health"] = f"{np.nanmin(survey.by_signal.lowest('health')):.0f}"
    facts["Recordings"] = len(survey.runs.names)
    total, judged = survey.states.total(), survey.states["running"] + survey.states["unseen"]
    facts["Windows" if survey.model.sample_rate else "Rows"] = total
    facts["Running"] = f"{judged / total:.0%}"
    if survey.states["unseen"]:
        facts["In a regime that training never saw"] = f"{survey.states['unseen'] / total:.1%}"
    if survey.dated:
        facts["From (UTC)"], facts["To"] = (_when(survey, m) for m in (survey.first, survey.last))
    return Facts(facts)


def _alarms(survey: Survey) -> list[object]:
    rows = [
        (
            _when(survey, moment),
            Path(event.recording or "").name,
            event.severity if event.event == "raise" else event.event,
            event.message,
        )
        for moment, event in survey.events
    ]
    items: list[object] = [Table(("When", "Recording", "Event", "What"), rows)] if rows else []
    if len(rows) == survey.events.maxlen:
        items.append(Note(f"Only the last {len(rows)} events are listed; `score` prints them all."))
    machine = survey.model.machine
    channels = [machine.channels[i] for i in machine.indices("waveform")]
    names = [channel.name for channel in channels]
    for event, window in survey.alarm_windows:
        named = event.evidence.get("channel")
        i = names.index(named) if named in names else 0
        rate = survey.model.sample_rate or 1.0
        figure = waveform_figure(window.samples[i], rate, names[i], channels[i].unit)
        figure["layout"]["title"]["text"] += (
            f", at the {event.severity} of {_when(survey, window.moment)}"
        )
        items += [figure, Bullets(wording.drivers(event.evidence))]
    return items


def _spectra(survey: Survey) -> list[object]:
    at_alarm = [window for event, window in survey.alarm_windows if event.kind == "machine"]
    if (window := at_alarm[-1] if at_alarm else survey.last_window) is None:
        return []
    model, spectra = survey.model, survey.spectra(window)
    alarmed = {event.evidence.get("channel") for event in survey.active.values()}
    channels = sorted(spectra.channels, key=lambda name: name not in alarmed)[:MOST_CHANNELS]
    which = "window of the last alarm" if at_alarm else "last running window"
    when = _when(survey, window.moment)
    items: list[object] = [Note(f"The {which}, at {when}. The legend switches cursors on and off.")]
    suspect = wording.suspect(survey.active.values())
    for channel in channels:
        pair = channel_figures(model.machine, spectra, channel, model.baseline_spectra, suspect)
        items.append(Row(pair))
    if len(survey.history) > 1:
        labels = [_when(survey, moment) for moment, _ in survey.history]
        items.append(waterfall_figure(labels, [each for _, each in survey.history], channels[0]))
    return items


def _parts(survey: Survey, machine: Machine) -> list[object]:
    channels = ", ".join(f"{c.name} ({c.unit})" if c.unit else c.name for c in machine.channels)
    items: list[object] = [f"{machine.name} is measured on {channels}."]
    if machine.bearings:
        listed = ", ".join(f"{b.name} (shaft {b.shaft})" for b in machine.bearings)
        items.append(f"Bearings: {listed}.")
    if machine.gear_pairs:
        header = ("Gear pair", "Teeth", "As-built TRI", "Mesh prominence")
        items += [Table(header, gear_rows(machine, survey.latest_numbers)), Note(TRI_CAVEAT)]
    if machine.kind == "waveform" and (lines := cursors(machine, None)):
        header_of_lines = ("Line", f"Hz at {machine.rpm:g} rpm")
        items.append(Table(header_of_lines, [(line.name, line.hz) for line in lines]))
    return items
