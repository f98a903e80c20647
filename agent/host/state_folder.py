"""The state folder is one agent's alone."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from gearwarden.models.errors import InputError


def claim_state_folder(folder: Path) -> None:
    """Until the process ends. Two agents on one folder would send each other's messages."""
    try:
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"{folder}: state_dir cannot be a folder here: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"{folder}: another agent is using this state_dir") from None
    with suppress(OSError):  # drafts that a power cut left
        for draft in [*folder.glob(".ledger.*.part"), *folder.glob("machines/**/.*.part")]:
            draft.unlink()
