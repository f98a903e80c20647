"""The same job on many machines, with a line of results for each."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tqdm import tqdm

from gearwarden.tools.remote.client import Remote, RemoteError, printable

DEVICES_AT_ONCE = 16


@dataclass(frozen=True)
class Target:
    """`*target` gives the device and the machine."""

    device: str
    machine: str
    label: str
    problem: str = ""  # why no machine could be chosen on this device

    def __iter__(self) -> Iterator[str]:
        return iter((self.device, self.machine))


def find_targets(remote: Remote, devices: Sequence[str], wanted: str | None) -> list[Target]:
    """`wanted` is a machine's name or a pattern. With None, a device must have only one."""

    def on_device(device: str) -> list[Target]:
        try:
            machines = remote.status(device).machines
        except RemoteError as error:
            return [Target(device, "", device, str(error))]
        known = printable(", ".join(map(repr, machines)))
        if wanted is None and len(machines) > 1:
            return [Target(device, "", device, f"choose with --machine from {known}")]
        if wanted in machines or wanted is None:
            return [Target(device, wanted or name, device) for name in machines[:1]]
        chosen = [name for name in machines if fnmatchcase(name, wanted)]
        return [Target(device, name, printable(f"{device} {name}")) for name in chosen] or [
            Target(device, "", device, f"{device} has no machine {wanted!r}, only {known}")
        ]

    with ThreadPoolExecutor(DEVICES_AT_ONCE) as pool:
        return [target for targets in pool.map(on_device, devices) for target in targets]


def for_each(targets: Sequence[Target], job: Callable[[Target], str]) -> bool:
    """Print what `job` says of each, or why it failed. Returns whether all went well."""

    def attempt(target: Target) -> tuple[bool, str]:
        try:
            return (False, f"FAILED: {target.problem}") if target.problem else (True, job(target))
        except RemoteError as error:
            return False, f"{error.heading}: {error}"

    succeeded = True
    pool = ThreadPoolExecutor(DEVICES_AT_ONCE)
    try:
        for target, (ok, words) in zip(targets, pool.map(attempt, targets), strict=True):
            tqdm.write(f"{target.label}: {words}")  # to standard output, clear of any progress bar
            succeeded &= ok
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C starts no further device
    return succeeded
