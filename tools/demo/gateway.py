"""`gearwarden run` in a child process that ends with its parent, even one that is killed."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STOP_SECONDS = 20


@contextmanager
def running_agent(agent_file: Path, log_file: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log_file.open("wb") as log:
        # Its own session, so that Ctrl-C reaches the demo alone and things stop in order.
        agent = subprocess.Popen(
            [sys.executable, "-m", __name__, str(agent_file)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield agent
    finally:
        try:
            agent.communicate(timeout=STOP_SECONDS)
        except subprocess.TimeoutExpired:
            agent.kill()
            agent.wait()


def _stop_when_the_parent_lets_go() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    from gearwarden.tools.cli import main

    threading.Thread(target=_stop_when_the_parent_lets_go, daemon=True).start()
    sys.exit(main(["run", sys.argv[1]]))
