"""The life of a machine's model, as a state machine with no side effects.

    idle -> learning -> trial -> watching
              ^  |
              |  v
              held

A person may install, learn afresh or roll back at any stage. A model that fails gives way to the
setup before it.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gearwarden.agent.protocol.commands import Refusal, Transfer

Stage = Literal["idle", "learning", "held", "trial", "watching"]


class Plan(Struct, frozen=True, kw_only=True):
    """Running that is to be gathered and learned."""

    id: str
    purpose: Literal["commissioning", "baseline", "sensors"]
    hours: float
    channels: tuple[str, ...] = ()  # for "sensors"
    hold: str = ""  # why it waits for a person's word
    accepted_level: int = 0  # a person has said that alarms up to this are the machine's normal
    accepted_by: str = ""


class Settings(Struct, frozen=True):
    """What was pushed, as JSON, so that a setting which is not understood costs no model."""

    machine: str | None = None
    limits: str | None = None
    by: str = ""


class Setup(Struct, frozen=True, kw_only=True):
    """All that one rollback brings back."""

    model: str | None = None  # a bundle's version
    plan: Plan | None = None
    settings: Settings = Settings()

    def in_words(self) -> str:
        if self.plan:
            return "the sensors' relearning" if self.model else "the baseline that is being learned"
        return f"model {self.model}" if self.model else "no model"


class Trial(Struct, frozen=True):
    starts: int = 0  # of the agent, with no clean stop between them
    push: Transfer | None = None  # that waits for its outcome


class Life(Struct, frozen=True, kw_only=True):
    """Each method gives the life that follows."""

    current: Setup = Setup()
    previous: Setup | None = None
    trial: Trial | None = None
    changes: int = 0  # how often `current` has been exchanged

    @property
    def stage(self) -> Stage:
        if plan := self.current.plan:
            return "held" if plan.hold else "learning"
        if self.current.model is None:
            return "idle"
        return "trial" if self.trial else "watching"

    def installed(self, model: str, settings: Settings, trial: Trial | None) -> "Life":
        """A baseline that was being learned is set aside, and a rollback resumes it."""
        new = Setup(model=model, settings=settings)
        # A model that has not passed its own trial is nothing to fall back on.
        keep = self.stage in ("trial", "idle") or new == self.current
        return self._using(new, self.previous if keep else self.current, trial)

    def configured(self, settings: Settings) -> "Life":
        """Other settings, with the same model or plan."""
        if settings == self.current.settings:
            return self
        trial = self.trial and replace(self.trial, push=None)
        previous = self.previous if trial else self.current
        return self._using(replace(self.current, settings=settings), previous, trial)

    def learning(self, plan: Plan) -> "Life":
        model = self.current.model if plan.purpose == "sensors" else None
        new = replace(self.current, model=model, plan=plan)
        in_use = self.stage in ("trial", "watching")
        previous = self.current if in_use else self.previous
        if previous and previous.plan:  # whose snapshots now make way
            previous = replace(previous, plan=None) if previous.model else None
        return self._using(new, previous, None)

    def replanned(self, plan: Plan) -> "Life":
        """The same learning, held, released or lengthened."""
        assert self.current.plan
        return replace(self, current=replace(self.current, plan=plan))

    def held(self, why: str) -> "Life":
        """Nothing is learned until a person has spoken, unless one already has."""
        plan = self.current.plan
        if not plan or plan.accepted_level:
            return self
        way_out = "Mend the machine and order a new baseline, or accept it as it is."
        return self.replanned(replace(plan, hold=f"{why} {way_out}"))

    def learned(self, model: str) -> "Life":
        assert self.stage == "learning"
        previous = self.previous
        if previous and previous.plan:  # only the settings changed while it learned
            previous = replace(previous, model=model, plan=None)
        return self._using(replace(self.current, model=model, plan=None), previous, Trial())

    def proved(self) -> "Life":
        return replace(self, trial=None)

    def failed(self) -> "Life":
        """The model is given up for good. If there is none before it, the settings stay."""
        fallback = self.previous
        if fallback is None or fallback.model == self.current.model:
            fallback = Setup(settings=self.current.settings)
        return self._using(fallback, None, None)

    def rolled_back(self) -> "Life":
        """The two setups change places, so that a second rollback undoes the first."""
        if self.previous is None:
            raise Refusal("there is no previous model")
        return self._using(self.previous, self.current, None)

    def without(self, model: str) -> "Life":
        if self.current.model != model:
            return self
        return self._using(Setup(settings=self.current.settings), self.previous, None)

    def _using(self, current: Setup, previous: Setup | None, trial: Trial | None) -> "Life":
        return Life(current=current, previous=previous, trial=trial, changes=self.changes + 1)
