"""From an agent file to a running agent, whatever the last run left behind."""

import faulthandler
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gearwarden.agent.config import AgentConfig
from gearwarden.agent.host import memory, systemd
from gearwarden.agent.host.second_compiler import second_compiler
from gearwarden.agent.host.state_folder import claim_state_folder
from gearwarden.agent.lifecycle.registry import ModelRegistry
from gearwarden.agent.service import Agent
from gearwarden.kernels.jit import damaged_entries
from gearwarden.models.events import Condition

log = logging.getLogger(__name__)

# An alarm passes through three threads, and at Python's 5 ms each may wait that long for its turn.
SWITCH_SECONDS = 0.0002
COMPILER_MODULE = "numba.np.linalg"  # numba imports it only in order to compile
COMPILED = "GEARWARDEN_COMPILED"


def run_agent(config: AgentConfig) -> None:
    """Until SIGTERM or SIGINT."""
    memory.share_one_heap()
    memory.release_start_up()  # of the imports, which lowers the peak
    sys.setswitchinterval(SWITCH_SECONDS)
    state = Path(config.state_dir)
    claim_state_folder(state)
    _on_stop_signal(lambda: _give_up_starting(state))
    last_words = _record_crashes(state / "crash.txt")
    with systemd.extending_start_timeout(), second_compiler():
        agent = Agent(config)
    if last_words:
        words = f"The agent died and was started again ({last_words}). See crash.last.txt."
        agent.notice("agent.restarted", Condition("warning", words))
    if damaged_entries:
        words = (
            f"The cache of {len(damaged_entries)} kernels was damaged; they were compiled again."
        )
        agent.notice("agent.cache_damaged", Condition("warning", words))
    if not os.environ.pop(COMPILED, None) and COMPILER_MODULE in sys.modules:
        # The compiler holds 60 MB that only a new process gives back. Its work is cached now.
        agent.abandon()
        os.execve(sys.executable, sys.orig_argv, {**os.environ, COMPILED: "1"})
    _on_stop_signal(agent.stop)
    memory.release_start_up()
    agent.run()


def _on_stop_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())


def _give_up_starting(state: Path) -> None:
    """At once: a first compile can outlast systemd's patience, and may swallow an exception."""
    ModelRegistry(state).stopped_cleanly()
    os._exit(0)


def _record_crashes(path: Path) -> str | None:
    """Have a fatal signal leave every thread's stack in `path`. Returns the last one's cause."""
    cause = None
    with suppress(OSError):
        if path.exists() and (report := path.read_text(errors="replace").strip()):
            cause = report.splitlines()[0]
            log.warning("the last run ended with: %s", cause)
            path.replace(path.with_suffix(".last.txt"))
        faulthandler.enable(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o640))
    return cause
