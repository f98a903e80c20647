"""Training on a gateway: a child process, behind everything else."""

import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec
from msgspec import Struct

from gearwarden.agent.host.children import put_last
from gearwarden.models.machine.description import Machine

TRAINING_SECONDS = 4 * 3600
ENTRY_POINT = "gearwarden.tools.training.gateway"


class TrainingJob(Struct, frozen=True):
    """What the child reads from its standard input, as JSON."""

    machine: Machine
    recordings: list[str]
    extend: bytes | None = None  # a bundle to add to
    relearn: tuple[str, ...] = ()  # channels of it to learn afresh


class Trained(Struct, frozen=True, tag=True):
    bundle: bytes
    defects: tuple[str, ...] = ()  # a sentence for each sign of ill health that it takes for normal


class NotTrained(Struct, frozen=True, tag=True):
    reason: str


# What the child writes to its standard output, as JSON.
TrainingResult = Trained | NotTrained


class Trainer:
    """For one machine at a time."""

    def __init__(self) -> None:
        self._turns = ThreadPoolExecutor(1, "train")
        self._child: subprocess.Popen[bytes] | None = None
        self._closed = False

    def train(self, job: TrainingJob, outcome: Future[TrainingResult]) -> None:
        def work() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    result = self._train(job)
                except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError) as error:
                    result = NotTrained(str(error))
                if not self._closed:
                    outcome.set_result(result)

        if not self._closed:
            self._turns.submit(work)

    def close(self) -> None:
        self._closed = True
        self._turns.shutdown(wait=False, cancel_futures=True)
        if self._child:
            self._child.kill()

    def _train(self, job: TrainingJob) -> TrainingResult:
        environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment.pop("NOTIFY_SOCKET", None)
        command = [sys.executable, "-P", "-m", ENTRY_POINT]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as child:
            self._child = child
            put_last(child.pid)
            try:
                patience = 0 if self._closed else TRAINING_SECONDS
                answer, _ = child.communicate(msgspec.json.encode(job), patience)
            finally:
                child.kill()
        if not answer:
            return NotTrained(f"it ended with status {child.returncode}; the log may say why")
        result: TrainingResult = msgspec.json.decode(answer, type=TrainingResult)
        return result
