"""The operator's signing key."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)

from gearwarden.models.errors import InputError


def write_key_pair(private_path: Path) -> Path:
    """Write a new private key that only its owner can read. Returns the public key's path."""
    public_path = private_path.with_suffix(".pub")
    if public_path == private_path:
        raise InputError(f"{private_path}: name the private key; its .pub is written beside it")
    for path in (private_path, public_path):
        if path.exists():
            raise InputError(f"{path}: already exists, and devices may trust it; choose a new name")
    key = Ed25519PrivateKey.generate()
    write_private_key(private_path, key)
    write_public_key(public_path, key)
    return public_path


def write_private_key(path: Path, key: PrivateKeyTypes) -> None:
    """Only its owner can read it, and it never takes the place of another."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as out:
        out.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        out.flush()
        os.fsync(out.fileno())


def write_public_key(path: Path, key: Ed25519PrivateKey) -> None:
    path.write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))


def load_private_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path}: not an Ed25519 private key as `gearwarden keygen` writes it")
    return key
