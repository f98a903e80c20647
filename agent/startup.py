"""From an agent file to a running agent, whatever the last run left behind."""

import faulthandler
import gc
import logging
import os
import signal
from contextlib import suppress
from pathlib import Path

from gearwarden.agent import systemd
from gearwarden.agent.config import AgentConfig
from gearwarden.agent.service import Agent, claim_state_folder
from gearwarden.models.events import Condition

log = logging.getLogger(__name__)


def run_agent(config: AgentConfig) -> None:
    """Until SIGTERM or SIGINT."""
    state = Path(config.state_dir)
    claim_state_folder(state)
    last_words = _record_crashes(state / "crash.txt")
    with systemd.extending_start_timeout():
        agent = Agent(config)
    if last_words:
        words = f"The agent died and was started again ({last_words}). See crash.last.txt."
        agent.notice("agent.restarted", Condition("warning", words))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: agent.stop())
    # What is loaded stays, so the collector need not pause an alarm to look through it again.
    gc.collect()
    gc.freeze()
    agent.run()


def _record_crashes(path: Path) -> str | None:
    """Have a fatal signal leave every thread's stack in `path`. Returns the last one's cause."""
    cause = None
    with suppress(OSError):
        if path.exists() and (report := path.read_text(errors="replace").strip()):
            cause = report.splitlines()[0]
            log.warning("the last run ended with: %s", report)
            path.replace(path.with_suffix(".last.txt"))
        faulthandler.enable(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o640))
    return cause
