"""What the agent's threads share, and how they hand work to each other."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from gearwarden.agent.config import AgentConfig
from gearwarden.agent.delivery.reporter import Reporter
from gearwarden.agent.host.files import Chores
from gearwarden.agent.lifecycle.registry import ModelRegistry
from gearwarden.agent.lifecycle.trainer import Trainer
from gearwarden.agent.monitoring.acquisition import Task

T = TypeVar("T")
Run = Callable[[Task], object]  # has some thread do a task


@dataclass(frozen=True, slots=True)
class Context:
    config: AgentConfig
    reporter: Reporter  # once threads run, only inside a task given to `post`
    post: Callable[[Task], None]  # runs a task on the main thread
    chores: Chores
    registry: ModelRegistry
    trainer: Trainer


def ask(run: Run, work: Callable[[], T]) -> Future[T]:
    """Have another thread do `work`, and keep its result or its exception for the asker."""
    answer: Future[T] = Future()

    def task() -> None:
        if not answer.set_running_or_notify_cancel():
            return
        try:
            answer.set_result(work())
        except Exception as error:
            answer.set_exception(error)

    run(task)
    return answer
