"""The default alarm: weighs the rise, the diagnosis and the scorers into one verdict a step."""

from typing import Any

from msgspec import Struct

from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.alarms import AlarmBook, Rule, worst
from gearwarden.models.decision.prognosis import Prognoser
from gearwarden.models.diagnosis.results import Finding
from gearwarden.models.events import SEVERITY_LEVEL, Condition, Prognosis, Severity
from gearwarden.models.measure.features import Measurer
from gearwarden.models.measure.steps import Step
from gearwarden.models.state.operating import Situation
from gearwarden.models.vibration import wording
from gearwarden.models.vibration.baseline import Baseline
from gearwarden.models.vibration.investigation import Investigator
from gearwarden.models.vibration.rise import (
    CLEAR_DB,
    DANGER_DB,
    UNJUDGED_DB,
    WARNING_DB,
    Rise,
    RiseMeter,
    health,
)

ALARM = "vibration"
RULE = Rule("machine", raise_after=7, clear_after=10)

# A defect that diagnosis names, or that the LSTM was taught, needs this much less of a rise.
_KNOWN_DEFECT_DB = 3.5
# A rise in which no scorer finds anything unusual needs this much more.
_UNREMARKED_DB = 1.0
_LEAST_STEPS = 3  # behind a median before it counts, so that a first knock is not believed
_GONE_DB = 6.0  # under the median, which lags: the knock behind it has ended
_MOST_WEIGHT = 3.0
_GROSS_DB = 8.0  # of the overall level
_OTHER_REGIME_CALM = 0.01


class ScorerVerdict(Struct):
    """What the learned scorers make of one window."""

    scores: dict[str, float]
    limits: dict[str, float]
    votes: int | None = None  # of three methods; None where they could not be asked
    knows_the_fault: bool = False

    def context(self, situation: Situation) -> dict[str, Any]:
        """The evidence that every machine event carries."""
        return {
            "rpm": situation.rpm and round(situation.rpm, 1),
            "regime": situation.regime if situation.state == "running" else None,
            "scores": {name: float(f"{value:.4g}") for name, value in self.scores.items()},
            "limits": {name: float(f"{self.limits[name]:.4g}") for name in self.scores},
        }


class DamageJudge:
    def __init__(self, measurer: Measurer, baseline: Baseline, book: AlarmBook) -> None:
        self.investigator = Investigator(measurer, baseline)
        self._meter = RiseMeter(baseline, measurer.plan)
        self._wording = wording.Wording(measurer)
        self._prognoser = Prognoser()
        self._book = book
        self._channels = [channel.name for channel in measurer.channels]
        self._step_weight = min(max(1.0, measurer.plan.length / measurer.plan.rate), 2.5)
        self._settled_for = 0
        # A fault is not cured by idling, nor by the loss of the sensor that showed it.
        restored = book.active_event(ALARM)
        self._shown_in: set[Any] = {restored.evidence.get("regime")} if restored else set()
        self._shown_on: set[Any] = {restored.evidence.get("channel")} if restored else set()
        self.rise_db: float | None = None
        self.health: float | None = None
        self.prognosis: Prognosis | None = None
        self.anomalous = False

    def settle(self, step: Step, situation: Situation, clipped: Float64s) -> None:
        """Not judged yet, but the steps in which the machine proves steady will count."""
        assert situation.regime is not None and situation.ceiling is not None
        self._meter.update(step, situation.regime, situation.ceiling, clipped)
        self._settled_for += 1

    def judge(
        self,
        step: Step,
        situation: Situation,
        clipped: Float64s,
        absolute: Condition | None,
        scorers: ScorerVerdict,
    ) -> None:
        assert situation.regime is not None and situation.ceiling is not None
        rise = self._meter.update(step, situation.regime, situation.ceiling, clipped)
        # A step that leaps ahead of the median starts the diagnosis in time for the alarm.
        leaps = rise.peak_db > rise.db + WARNING_DB
        self.investigator.notice(max(0.0, rise.peak_db if leaps else rise.db))
        confirmed = self.investigator.confirmed()
        limit = WARNING_DB
        # A bearing that is running in shows its ball-pass lines too, while it gets quieter.
        if (confirmed and not rise.quietening) or scorers.knows_the_fault:
            limit -= _KNOWN_DEFECT_DB
        elif scorers.votes == 0:
            limit += _UNREMARKED_DB
        over = rise.db - limit
        regime = situation.regime if situation.state == "running" else None

        condition, weight = None, 1.0
        if over > 0 or confirmed:
            severity: Severity = "info"
            if over > 0:
                severity = "danger" if rise.db > DANGER_DB else "warning"
                weight = self._weight(rise, over)
            finding = confirmed or next(iter(self.investigator.news), None)
            if self._is_told(severity, finding):
                condition = Condition(severity, "")
            else:
                context = scorers.context(situation)
                condition = self._wording.rise(severity, rise, limit, situation, finding, context)
        if condition and rise.now_db > limit:
            self._shown_in.add(regime)
            self._shown_on.add(self._channels[rise.channel])
        if absolute:
            self._shown_in.add(regime)
            self._shown_on.add(absolute.evidence["channel"])
        condition = worst(condition, absolute)
        calm = self._calm(rise, regime) if over < CLEAR_DB - WARNING_DB else 0.0
        self._book.observe(ALARM, RULE, condition, max(weight, bool(absolute)), calm)
        if not (condition or self._book.active_event(ALARM)):
            self._shown_in.clear()
            self._shown_on.clear()

        self._settled_for = 0
        self.rise_db = rise.db if rise.db > UNJUDGED_DB / 2 else None
        self.anomalous = over > 0 or absolute is not None
        self.health = health(rise.db, limit)
        if absolute:
            self.health = min(self.health, 10.0 if absolute.severity == "danger" else 50.0)
        elif (active := self._book.active_event(ALARM)) and active.severity != "info":
            self.health = min(self.health, 50.0)  # quiet at idle is not cured
        if self._book.time is not None and regime is not None and self.rise_db is not None:
            self.prognosis = self._prognoser.update(self._book.time, rise.db, DANGER_DB)

    def _is_told(self, severity: Severity, finding: Finding | None) -> bool:
        """Then no event can follow, and the words need not be made."""
        active = self._book.active_event(ALARM)
        return (
            active is not None
            and SEVERITY_LEVEL[severity] <= active.level
            and (finding is None or finding.fault == active.evidence.get("fault"))
        )

    def _weight(self, rise: Rise, over: float) -> float:
        """The larger the rise, the sooner it is believed, if it is still there."""
        if rise.steps < _LEAST_STEPS or rise.now_db < rise.db - _GONE_DB:
            return 0.0
        weight = _MOST_WEIGHT if rise.overall_db > _GROSS_DB else min(_MOST_WEIGHT, 1 + over / 3)
        return weight * max(self._step_weight, min(self._settled_for - 1, _LEAST_STEPS))

    def _calm(self, rise: Rise, regime: int | None) -> float:
        """How much a quiet step says about the fault having gone."""
        channels = zip(self._channels, rise.judged, strict=True)
        if any(name in self._shown_on and not judged for name, judged in channels):
            return 0.0
        if trained := self._shown_in - {None}:
            comparable = regime in trained
        else:
            comparable = regime is not None or rise.overall_db > -_GONE_DB
        return 1.0 if comparable else _OTHER_REGIME_CALM
