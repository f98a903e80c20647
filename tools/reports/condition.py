"""The condition report: the verdict first, then the evidence, then the model behind it."""

from gearwarden.agent.protocol.measurements import RESTING
from gearwarden.models.decision.verdict import give_verdict
from gearwarden.models.events import Event, iso_time
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.spectra import cursors, fitting_baseline
from gearwarden.tools.charts import wording
from gearwarden.tools.charts.chart import Chart, Mark
from gearwarden.tools.charts.machine_trends import (
    SCORERS_NOTE,
    TRI_CAVEAT,
    MachineTrends,
    gear_rows,
)
from gearwarden.tools.charts.page import TONES, Banner, Beside, Bullets, Facts, Note, Section, Table
from gearwarden.tools.charts.runs import runs_figure
from gearwarden.tools.charts.signals import spectrum_charts, waterfall_chart, waveform_chart
from gearwarden.tools.charts.trend import Timeline
from gearwarden.tools.reports.digest import Digest, Moment
from gearwarden.tools.training.summary import describe

MOST_CHANNELS = 8
NAMED_RECORDINGS = 3
WINDOWS_FOR_A_SHARE = 4  # in each recording


def banners(digest: Digest) -> list[Banner]:
    """The verdict, and then whatever else is wrong."""
    active = sorted(digest.active.values(), key=lambda e: (e.kind != "machine", -e.level))
    unread = "Some of the machine's history is missing." if digest.damaged else ""
    verdict = give_verdict(digest.last_reading, active, unheard=unread)
    worst = digest.worst_event
    # A report speaks for all its recordings, so an alarm that has cleared is no all-clear.
    if worst and verdict.standing in ("healthy", "stopped"):
        verdict = give_verdict(digest.last_reading, [worst])
        headline = "Alarms were raised, and have cleared"
        detail = f"The worst was a {worst.severity}: {worst.message}"
        lead = Banner("warning", headline, detail, verdict.standing)
    else:
        all_clear = verdict.standing == "healthy"
        headline = "No alarm" if all_clear else wording.STANDING_WORDS[verdict.standing]
        if cause := next((event for event in active if event.message == verdict.reason), None):
            active.remove(cause)
            headline += f" · {_title(cause)}"
        detail = verdict.reason or f"Nothing in {_recordings(digest)} calls for action."
        if (judged := verdict.last_judged) and verdict.standing in ("stopped", "not_judged"):
            detail += f" When last judged, its health was {judged.health:.0f} of 100."
        lead = Banner(TONES[verdict.standing], headline, detail, verdict.standing)
    rest = [
        Banner(e.severity, f"{e.severity.capitalize()} · {_title(e)}", e.message) for e in active
    ]
    if digest.damaged:
        listed = " ".join(f"{error}." for error in digest.damaged[:10])
        rest.append(Banner("warning", "Not every recording could be read", listed))
    return [lead, *rest]


def subject(digest: Digest) -> str:
    """Which recordings the report is on, and when they were made."""
    if not digest.dated:
        return f"Of {_recordings(digest)} (undated, or not in order of time)."
    first, last = _when(digest, digest.first), _when(digest, digest.last)
    return f"Of {_recordings(digest)}, from {first} to {last} UTC."


def report_sections(digest: Digest) -> list[Section]:
    model, machine = digest.model, digest.model.machine
    marks = [
        Mark(digest.position(moment), event.severity, f"{event.severity}: {_title(event)}")
        for moment, event in digest.events
        if event.event == "raise"
    ]
    if model.sample_rate:
        timeline = Timeline(digest.trends, "utc" if digest.dated else "seconds", "window", marks)
    else:
        timeline = Timeline(digest.trends, "utc" if digest.dated else "rows", "row", marks)
    ranges = model.telemetry.channel_ranges(machine) if model.telemetry else {}
    trends = MachineTrends(timeline, machine, model.limits(), ranges)
    overview = trends.overview([event.evidence.get("channel") for _, event in digest.events])
    shown = {chart.title for chart in overview}
    measurements = [chart for chart in trends.measurements() if chart.title not in shown]
    scorers: list[Chart] = [chart for chart in trends.scorers() if chart.title not in shown]
    if 1 < len(digest.runs.names) <= digest.states.total() / WINDOWS_FOR_A_SHARE:
        scorers.append(runs_figure(digest.runs.names, digest.runs.shares()))
    control_charts = trends.control_charts()
    sections = [
        Section("", banners(digest)),
        Section("Summary", [_facts(digest), Beside(overview)]),
        Section("Alarms", _alarms(digest)),
        Section("Spectra", _spectra(digest)),
        Section("Trends", [Beside(measurements)] if measurements else []),
        Section("Scorers", [Beside(scorers), Note(SCORERS_NOTE)] if scorers else []),
        Section("Control charts", [Beside(control_charts)] if control_charts else []),
        Section("The machine", _parts(digest, machine)),
        Section("What training learned", [Bullets(describe(model))]),
    ]
    return [section for section in sections if section.items]


def _title(event: Event) -> str:
    return wording.headline(event.alarm, event.evidence)


def _recordings(digest: Digest) -> str:
    names = digest.runs.names
    if len(names) > NAMED_RECORDINGS:
        return f"{len(names):,} recordings ({names[0]} to {names[-1]})"
    return ", ".join(names)


def _when(digest: Digest, moment: Moment, with_recording: bool = False) -> str:
    if moment.time is not None:
        return iso_time(moment.time)[:19].replace("T", " ")
    number = f"{moment.in_recording:,.1f}".removesuffix(".0")
    place = f"{number} s" if digest.model.sample_rate else f"row {number}"
    return f"{place} of {moment.recording.name}" if with_recording else place


def _facts(digest: Digest) -> Facts:
    facts: dict[str, object] = {}
    if (last := digest.last_judged) and last.health is not None:
        which = "at the end" if last is digest.last_reading else "when last judged"
        facts[f"Health {which}"] = f"{last.health:.0f} of 100"
        facts["Lowest health"] = f"{digest.lowest_health:.0f}"
        if last.prognosis:
            facts["To the danger limit, if the trend holds"] = wording.outlook(last.prognosis)
    total, states = digest.states.total(), digest.states
    facts["Recordings"] = len(digest.runs.names)
    facts["Windows" if digest.model.sample_rate else "Rows"] = total
    facts["Running"] = wording.share(total - sum(states[state] for state in RESTING), total)
    if states["unseen"]:
        facts["In a regime that training never saw"] = wording.share(states["unseen"], total)
    if states["unknown"]:
        facts["Not judged"] = wording.share(states["unknown"], total)
    return Facts(facts)


def _alarms(digest: Digest) -> list[object]:
    rows = [
        (
            _when(digest, moment),
            moment.recording.name,
            event.severity if event.event == "raise" else event.event,
            event.message,
        )
        for moment, event in digest.events
    ]
    header = ("When (UTC)" if digest.dated else "When", "Recording", "Event", "What")
    items: list[object] = [Table(header, rows)] if rows else []
    if len(rows) == digest.events.maxlen:
        items.append(Note(f"Only the last {len(rows)} events are listed; `score` prints them all."))
    machine = digest.model.machine
    channels = [machine.channels[i] for i in machine.indices("waveform")]
    names = [channel.name for channel in channels]
    for event, kept in digest.at_alarms:
        named = event.evidence.get("channel")
        i = names.index(named) if named in names else 0
        rate = digest.model.sample_rate or 1.0
        chart = waveform_chart(
            kept.samples[i] - kept.samples[i].mean(), rate, names[i], channels[i].unit
        )
        chart.title += f", as the {event.severity} was raised: {_when(digest, kept.moment, True)}"
        items += [chart, Bullets(wording.drivers(event.evidence))]
    return items


def _spectra(digest: Digest) -> list[object]:
    at_alarm = [kept for event, kept in digest.at_alarms if event.kind == "machine"]
    if (kept := at_alarm[-1] if at_alarm else digest.last_running) is None:
        return []
    model, spectra = digest.model, digest.spectra(kept)
    baseline = fitting_baseline(model.healthy_spectra(), kept.regime, kept.rpm)
    alarmed = [event.evidence.get("channel") for event in digest.active.values()]
    channels = sorted(spectra.channels, key=lambda name: name not in alarmed)[:MOST_CHANNELS]
    which = "window of the last alarm" if at_alarm else "last running window"
    items: list[object] = [Note(f"The {which}: {_when(digest, kept.moment, True)}.")]
    suspect = wording.suspect(digest.active.values())
    for channel in channels:
        items += spectrum_charts(model.machine, spectra, channel, baseline, suspect)
    history = [(_when(digest, moment, True), each) for moment, each in digest.history]
    if waterfall := waterfall_chart(history, channels[0]):
        items.append(waterfall)
    return items


def _parts(digest: Digest, machine: Machine) -> list[object]:
    channels = ", ".join(f"{c.name} ({c.unit})" if c.unit else c.name for c in machine.channels)
    items: list[object] = [f"{machine.name} is measured on {channels}."]
    if machine.bearings:
        listed = ", ".join(f"{b.name} (shaft {b.shaft})" for b in machine.bearings)
        items.append(f"Bearings: {listed}.")
    if machine.gear_pairs and machine.kind == "waveform":
        header = ("Gear pair", "Teeth", "As-built TRI", "Mesh prominence")
        items += [Table(header, gear_rows(machine, digest.latest_numbers)), Note(TRI_CAVEAT)]
    rpm = machine.rpm or (digest.last_running.rpm if digest.last_running else None)
    if machine.kind == "waveform" and (lines := cursors(machine, rpm)):
        header_of_lines = ("Line", f"Hz at {rpm:.0f} rpm")
        items.append(Table(header_of_lines, [(line.name, line.hz) for line in lines]))
    return items
