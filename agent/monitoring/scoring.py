"""One machine's pipeline, which can be exchanged between two blocks with nothing lost."""

from msgspec.structs import replace

from gearwarden.agent.lifecycle.life import Plan
from gearwarden.agent.lifecycle.settings import measurable
from gearwarden.agent.monitoring.alarm_link import AlarmLink
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.protocol.commands import new_token
from gearwarden.models.arrays import Float64s
from gearwarden.models.bundle.model import Model
from gearwarden.models.decision.alarms import outdated
from gearwarden.models.decision.policy import POLICY
from gearwarden.models.errors import InputError
from gearwarden.models.events import Reading
from gearwarden.models.machine.description import Machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.models.spectra import Spectra
from gearwarden.models.warm_up import warm_up

STAND_IN_SAMPLES = 4096
# So many abnormal windows show that a new model or limit, too, finds fault with the machine.
WINDOWS_THAT_BEAR_OUT = 10


class Scoring:
    """For the machine's scoring thread."""

    def __init__(self, alarms: AlarmLink) -> None:
        self.model: Model | None = None  # the one that judges
        self.misfit: str | None = None  # why the one that was given does not
        self.unapplied = ""  # why some limits do not act
        self.window_seconds = 0.0
        self.windows = self.judged_windows = 0  # of this pipeline
        self._alarms = alarms
        self._pipeline: Pipeline | None = None
        self._carried: Float64s | None = None  # the last pipeline's unfinished window
        self._rate: float | None = None
        self._abnormal_windows = 0
        self._undelivered: frozenset[str] = frozenset()  # anywhere in the unfinished window

    @property
    def ready(self) -> bool:
        return self._pipeline is not None

    def discard(self) -> None:
        """Its state is suspect, or of another stream."""
        self._pipeline = self._carried = None

    def build(
        self, machine: Machine, model: Model | None, rate: float | None, plan: Plan | None
    ) -> None:
        """A new pipeline, which takes over the alarms and the unfinished window."""
        self.misfit, earlier, policy = None, self._pipeline, POLICY
        machine, self.unapplied = measurable(machine, rate)
        try:
            judged = model.fitted_to(machine, rate) if model else machine
        except InputError as error:
            self.misfit, judged, model = str(error), machine, None
        if plan:  # a lasting defect is to be called before a short baseline would be over
            seconds = min(POLICY.defect_seconds, plan.hours * 3600 / 3)
            policy = replace(POLICY, defect_seconds=seconds)
        self._pipeline = Pipeline(
            machine,
            model,
            rate,
            origin=new_token(),
            alarms=[
                outdated(alarm.event, alarm.lifted) if alarm.outdated_by else alarm.event
                for alarm in self._alarms.now()
                if alarm.judge == "pipeline"
            ],
            relearning=plan.channels if plan else (),
            policy=policy,
        )
        self.model, self._rate, self.window_seconds = model, rate, judged.window_seconds()
        self.windows = self.judged_windows = self._abnormal_windows = 0
        if earlier and self._carried is None:
            self._carried = earlier.pending()

    def feed(self, block: TimedBlock) -> list[Reading]:
        assert self._pipeline
        self._undelivered |= block.undelivered
        self._pipeline.excuse(self._undelivered)
        readings = []
        if self._carried is not None:  # fed only now, so that a failure counts against the model
            began = block.time - len(self._carried) / (self._rate or 1)
            readings, self._carried = self._pipeline.feed(self._carried, began), None
        readings += self._pipeline.feed(block.samples, block.time, block.gap)
        for reading in readings:
            self._count(reading)
        if readings:
            self._undelivered = block.undelivered
        return readings

    def catch_up(self) -> None:
        """Once events are on their way."""
        if self._pipeline:
            self._pipeline.catch_up()

    def spectra(self) -> Spectra | None:
        return self._pipeline.spectra() if self._pipeline else None

    def _count(self, reading: Reading) -> None:
        self.windows += 1
        if reading.state not in ("stopped", "settling"):
            self.judged_windows += reading.health is not None or not self.model
        if reading.anomalous:
            self._abnormal_windows += 1
            if self._abnormal_windows == WINDOWS_THAT_BEAR_OUT:
                self._alarms.unsettle(None)


def rehearse(machine: Machine, model: Model | None, rate: float | None) -> None:
    """Compile what a pipeline will need. Raises InputError if the model does not fit."""
    rate = rate or (model.sample_rate if model else None)
    if rate is None and machine.kind == "waveform":  # only the sensor will tell it
        rate = STAND_IN_SAMPLES / machine.window_seconds()
    warm_up(measurable(machine, rate)[0], model, rate)
