"""Child processes that must never get in the way of monitoring."""

import os
from contextlib import suppress
from pathlib import Path


def put_last(pid: int) -> None:
    """It gets only spare time, and if memory runs out Linux takes it and leaves the agent."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, 19)
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
