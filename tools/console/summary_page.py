"""The manager's page: the fleet and a period, to print."""

import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo

from gearwarden.models.errors import InputError
from gearwarden.tools.charts import wording
from gearwarden.tools.charts.page import (
    TONES,
    Banner,
    Facts,
    Note,
    Pill,
    Section,
    Table,
    Titled,
    render_page,
)
from gearwarden.tools.console import alarm_history
from gearwarden.tools.console.alarm_history import Episode
from gearwarden.tools.console.fleet import Row, Watched
from gearwarden.tools.console.period_review import (
    HEALTH_DROP,
    LEVEL_RATIO,
    Change,
    Coverage,
    Review,
    review_period,
)
from gearwarden.tools.console.words import ENDINGS, OUTCOMES

USUAL_DAYS = 30
YEARS = range(2000, 2200)
WELL_WATCHED = 0.99
MOST_CALL_OUTS = 1000
_NEEDS_WORK = ("danger", "warning", "suspect", "not_judged")  # in this order


@dataclass(frozen=True)
class Period:
    """Whole days, the last included."""

    first: date
    last: date
    zone: tzinfo

    @classmethod
    def from_text(cls, first: str | None, last: str | None, zone: tzinfo) -> "Period":
        """By default it ends today, and lasts USUAL_DAYS."""
        today = datetime.fromtimestamp(time.time(), zone).date()
        end = _day(last) if last else today
        start = _day(first) if first else end - timedelta(USUAL_DAYS - 1)
        if start > min(end, today):
            raise InputError(f"the period starts on {start}, which is after {min(end, today)}")
        return cls(start, min(end, today), zone)

    def seconds(self) -> tuple[float, float]:
        days = self.first, self.last + timedelta(1)
        start, end = (datetime(d.year, d.month, d.day, tzinfo=self.zone).timestamp() for d in days)
        return start, end

    def clock(self, moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, self.zone):%Y-%m-%d %H:%M}"


def summary_page(
    db: sqlite3.Connection, rows: Sequence[Row], period: Period, controls: Sequence[object] = ()
) -> str:
    """`rows` are the fleet as it is now, worst first."""
    now = time.time()
    start, end = period.seconds()
    reviews = [(row.machine, review_period(db, row.machine, start, min(end, now))) for row in rows]
    raised = alarm_history.episodes(
        db, "started >= ? AND started < ? ORDER BY started", (start, end)
    )
    call_outs = [episode for episode in raised if episode.called_out]
    total = Coverage(*map(sum, zip(*(review.coverage for _, review in reviews), strict=True)))
    sections = [
        Section("", [*controls, _banner(rows), _facts(total, call_outs)]),
        Section("What needs work first", _work(rows, period)),
        Section("What got worse", _worse(reviews)),
        Section("How much was watched", _watched(reviews)),
        Section("Call-outs", _call_outs(call_outs, period)),
    ]
    written = f"{period.clock(now)} {datetime.fromtimestamp(now, period.zone):%Z}"
    subtitle = f"{period.first} to {period.last}. Conditions are those of {written}."
    return render_page("Fleet summary", sections, subtitle)


def _day(text: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = date.min
    if day.year not in YEARS:
        raise InputError(f"{text[:40]!r} is not a date such as 2026-03-31")
    return day


def _machines(count: int) -> str:
    return f"{count:,} machine{'' if count == 1 else 's'}"


def _name(machine: Watched) -> Titled:
    return Titled(machine.name, machine.device)


def _banner(rows: Sequence[Row]) -> Banner:
    counts = Counter(row.verdict.standing for row in rows)
    if not rows:
        return Banner("neutral", "No machine has reported")
    tally = ", ".join(
        f"{counts[standing]:,} {'in ' * (standing in ('danger', 'warning'))}{words.lower()}"
        for standing, words in wording.STANDING_WORDS.items()
        if counts[standing]
    )
    detail = f"Of {_machines(len(rows))}: {tally}."
    if alarmed := counts["danger"] + counts["warning"]:
        headline = f"{_machines(alarmed)} {'needs' if alarmed == 1 else 'need'} work"
        return Banner("danger" if counts["danger"] else "warning", headline, detail)
    if counts["healthy"] == len(rows):
        return Banner("good", "Every machine is healthy", detail)
    return Banner("neutral", "No machine is in alarm, but not all are known to be healthy", detail)


def _facts(total: Coverage, call_outs: Sequence[Episode]) -> Facts:
    outcomes = Counter(episode.outcome for episode in call_outs)
    settled = outcomes["confirmed"] + outcomes["false"]
    watched = wording.share(total.judged, total.possibly_running)
    rate = f"{wording.share(outcomes['false'], settled)} of {settled:,} checked"
    return Facts(
        {
            "Running time watched": f"{watched} of {_hours(total.possibly_running)}",
            "Call-outs": len(call_outs),
            "Confirmed": outcomes["confirmed"],
            "False": outcomes["false"],
            "Outcome not known": len(call_outs) - settled,
            "False-alarm rate": rate if settled else "none checked",
        }
    )


def _work(rows: Sequence[Row], period: Period) -> list[object]:
    """By the verdict, so that shelving an alarm does not take its machine off the list."""
    waiting = [row for row in rows if row.verdict.standing in _NEEDS_WORK]
    waiting.sort(key=lambda row: _NEEDS_WORK.index(row.verdict.standing))
    table = []
    for row in waiting:
        standing, reason = row.verdict.standing, row.verdict.reason
        alarm = next((alarm for alarm in row.alarms if alarm.message == reason), None)
        why = Titled(alarm.headline, reason) if alarm else Titled("", reason)
        state = row.machine.state
        if state and state.prognosis and row.current:
            left = wording.outlook(state.prognosis)
            why = Titled(
                why.title, f"{why.detail} To the danger limit, if the trend holds: {left}."
            )
        health = None if row.health is None else round(row.health)
        since = period.clock(alarm.started) if alarm else None
        pill = Pill(TONES[standing], wording.STANDING_WORDS[standing])
        table.append((_name(row.machine), pill, why, since, health))
    if not table:
        return ["No machine is in alarm, suspect or out of sight."]
    return [Table(("Machine", "Condition", "Why, and what to do", "Since", "Health"), table)]


def _worse(reviews: Sequence[tuple[Watched, Review]]) -> list[object]:
    def fall(review: Review) -> float:
        return review.health.before - review.health.after if review.health else 0.0

    def level(change: Change | None) -> str | None:
        return change and f"{change.name}: {change.before:.3g} → {change.after:.3g} {change.unit}"

    table = [
        (_name(machine), health and f"{health.before:.0f} → {health.after:.0f}", level(found.level))
        for machine, found in sorted(reviews, key=lambda pair: -fall(pair[1]))
        if (health := found.health) or found.level
    ]
    rule = (
        f"From a machine's first running in the period to its last: health down {HEALTH_DROP:g} of"
        f" 100 or more, or vibration up {LEVEL_RATIO - 1:.0%} or more. More load can raise"
        " vibration too; health allows for that."
    )
    listed = (
        Table(("Machine", "Health", "Vibration"), table) if table else "Nothing that was measured."
    )
    return [listed, Note(rule)]


def _watched(reviews: Sequence[tuple[Watched, Review]]) -> list[object]:
    ran = [(machine, r.coverage) for machine, r in reviews if r.coverage.possibly_running]
    ran.sort(key=lambda pair: pair[1].judged / pair[1].possibly_running)
    table = [
        (_name(machine), wording.share(c.judged, c.possibly_running), *map(_hours, c))
        for machine, c in ran
        if c.judged < WELL_WATCHED * c.possibly_running
    ]
    header = ("Machine", "Watched", "Judged", "Ran, not judged", "Not heard from")
    items: list[object] = [Table(header, table)] if table else []
    if well := len(ran) - len(table):
        items.append(f"Watched for {WELL_WATCHED:.0%} of the running or more: {_machines(well)}.")
    if idle := [machine.name for machine, r in reviews if not r.coverage.possibly_running]:
        items.append(f"No running on record: {', '.join(idle)}.")
    method = (
        "Watched means judged by a model, with sound sensors. Time in which nothing was heard"
        " counts as running that was not watched. Stops, and the time before a machine's first"
        " report, do not count."
    )
    return [*items, Note(method)]


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{seconds / 60:.0f} min"


def _call_outs(call_outs: Sequence[Episode], period: Period) -> list[object]:
    if not call_outs:
        return ["Nobody was called out."]
    table = [
        (
            Titled(episode.machine, episode.device),
            Pill(episode.severity, episode.severity.capitalize()),
            period.clock(episode.started),
            Titled(episode.headline, _ending(episode)),
            Titled(_outcome(episode), episode.notes[-1].text if episode.notes else ""),
        )
        for episode in call_outs[-MOST_CALL_OUTS:]
    ]
    note = "The outcome is asked for when an alarm that has ended is acknowledged in the console."
    if len(call_outs) > MOST_CALL_OUTS:
        note += f" Only the last {MOST_CALL_OUTS:,} are listed; all are counted."
    return [Table(("Machine", "Severity", "Raised", "Alarm", "Outcome"), table), Note(note)]


def _ending(episode: Episode) -> str:
    if episode.ended is None:
        return "Still active."
    lasted = wording.duration(episode.ended - episode.started)
    return f"Ended after {lasted}: {ENDINGS[episode.ending or 'unknown']}."


def _outcome(episode: Episode) -> str:
    if episode.outcome:
        return OUTCOMES[episode.outcome]
    return "Open" if episode.ended is None else "Not recorded"
