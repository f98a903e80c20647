"""One training on the gateway, from snapshots to a model that is checked and ready."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from msgspec.structs import replace

from gearwarden.agent.context import Run
from gearwarden.agent.lifecycle.changes import Changes
from gearwarden.agent.lifecycle.settings import measurable
from gearwarden.agent.lifecycle.snapshots import Snapshots
from gearwarden.agent.lifecycle.trainer import (
    NotTrained,
    Trained,
    Trainer,
    TrainingJob,
    TrainingResult,
)
from gearwarden.agent.protocol.commands import PushedSettings


class TrainingRun:
    """For the machine's scoring thread, on which `run` does a task. One at a time."""

    def __init__(self, changes: Changes, trainer: Trainer, run: Run) -> None:
        self._changes, self._trainer, self._run = changes, trainer, run
        self._outcome: Future[TrainingResult] | None = None

    @property
    def running(self) -> bool:
        return self._outcome is not None

    def start(
        self,
        snapshots: Snapshots,
        then: Callable[[TrainingResult], None],
        relearn: tuple[str, ...] = (),
    ) -> None:
        """The model in use is extended, if there is one."""
        store = self._changes.store
        rate = self._changes.rate  # as it was measured
        machine, _ = measurable(replace(store.machine, sample_rate=rate), rate)
        old = store.bundles.read(store.version) if store.version else None
        self._outcome = outcome = Future[TrainingResult]()

        def finish(result: TrainingResult) -> None:
            if outcome is self._outcome:
                self._outcome = None
                then(result)

        def check(_: object) -> None:  # on the trainer's thread, where it holds up no scoring
            if not outcome.cancelled():
                self._run(partial(finish, self._checked(outcome.result())))

        outcome.add_done_callback(check)
        snapshots.when_written(
            lambda files: self._trainer.train(TrainingJob(machine, files, old, relearn), outcome)
        )

    def cancel(self) -> None:
        if self._outcome:
            self._outcome.cancel()
        self._outcome = None

    def _checked(self, result: TrainingResult) -> TrainingResult:
        try:
            if isinstance(result, Trained):
                self._changes.check(result.bundle, PushedSettings(), "")
        except Exception as error:
            return NotTrained(str(error))
        return result
