"""A first start's wait, shared with a second core.

numba compiles on one core. So a child process compiles the kernels that are needed last, and they
are in the cache on disk by the time that this process asks for them.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from numba.core import event

from gearwarden.agent.host.children import put_last
from gearwarden.models.warm_up import warm_diagnosis, warm_levels

# The compiler makes millions of objects, and at Python's 700 a tenth of its time goes on sweeps.
_OBJECTS_PER_SWEEP = 20_000


@contextmanager
def second_compiler() -> Iterator[None]:
    """It starts only if a kernel is missing from the cache, and it ends with the block."""
    with ExitStack() as stack, event.install_listener("numba:compile", _FirstCompile(stack)):
        yield


class _FirstCompile(event.Listener):  # type: ignore[misc]
    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._seen = stack, False

    def on_start(self, _: event.Event) -> None:
        if self._seen:
            return
        self._seen = True
        self._stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_OBJECTS_PER_SWEEP)
        if (os.cpu_count() or 1) > 1:
            with suppress(OSError):  # whatever the child leaves undone is compiled here
                self._start_child()

    def on_end(self, _: event.Event) -> None:
        pass

    def _start_child(self) -> None:
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", __name__]
        child = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
        self._stack.enter_context(child)
        self._stack.callback(child.kill)
        put_last(child.pid)


if __name__ == "__main__":
    gc.set_threshold(_OBJECTS_PER_SWEEP)
    warm_diagnosis()
    warm_levels()
