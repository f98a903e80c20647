"""The same job on many devices, with a line of results for each."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from gearwarden.tools.remote.client import RemoteError

DEVICES_AT_ONCE = 16


def for_each(devices: Sequence[str], job: Callable[[str], str]) -> bool:
    """Print what `job` says of each device, or why it failed. Returns whether none failed."""

    def attempt(device: str) -> tuple[bool, str]:
        try:
            return True, job(device)
        except RemoteError as error:
            return False, f"FAILED: {error}"

    succeeded = True
    pool = ThreadPoolExecutor(DEVICES_AT_ONCE)
    try:
        for device, (ok, words) in zip(devices, pool.map(attempt, devices), strict=True):
            tqdm.write(f"{device}: {words}")  # to standard output, clear of any progress bar
            succeeded &= ok
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C starts no further device
    return succeeded
