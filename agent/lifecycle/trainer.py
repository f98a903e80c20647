"""Training on a gateway: `gearwarden train` as a child process, behind everything else."""

import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from gearwarden.agent.protocol.commands import new_token
from gearwarden.models.errors import InputError

TRAINING_SECONDS = 4 * 3600


class Trainer:
    """For one machine at a time."""

    def __init__(self) -> None:
        self._turns = ThreadPoolExecutor(1, "train")
        self._child: subprocess.Popen[str] | None = None
        self._closed = False

    def train(self, machine_file: Path, snapshots: Path, outcome: Future[bytes]) -> None:
        """`outcome` gets the bundle, or an InputError with the child's last words."""

        def work() -> None:
            try:
                outcome.set_result(self._train(machine_file, snapshots))
            except Exception as error:
                if not self._closed:
                    outcome.set_exception(error)

        if not self._closed:
            self._turns.submit(work)

    def close(self) -> None:
        self._closed = True
        self._turns.shutdown(wait=False, cancel_futures=True)
        if self._child:
            self._child.kill()

    def _train(self, machine_file: Path, snapshots: Path) -> bytes:
        for leftover in snapshots.parent.glob("trained-*.gwm"):
            leftover.unlink()
        output = snapshots.parent / f"trained-{new_token()}.gwm"
        arguments = ["train", str(machine_file), str(snapshots), "-o", str(output)]
        environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment.pop("NOTIFY_SOCKET", None)
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", "-m", "gearwarden.tools.cli", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=environment,
            text=True,
            errors="replace",
        )
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, child.pid, 19)
            # If memory runs out, the kernel is to take the child and leave the monitoring.
            Path(f"/proc/{child.pid}/oom_score_adj").write_text("1000")
        try:
            _, words = child.communicate(timeout=0 if self._closed else TRAINING_SECONDS)
            if child.returncode:
                last = words.strip().rpartition("\n")[2].removeprefix("gearwarden: ")
                raise InputError(last or f"it ended with status {child.returncode}")
            return output.read_bytes()
        finally:
            child.kill()
            child.wait()
            output.unlink(missing_ok=True)
