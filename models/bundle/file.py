"""The model file (.gwm): a zip of manifest.json and the plain .npy arrays that it points to."""

import hashlib
import io
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from gearwarden.models.bundle.model import Model
from gearwarden.models.bundle.self_test import Vectors, check_vectors, make_vectors
from gearwarden.models.errors import InputError
from gearwarden.models.measure.features import FEATURES_VERSION

FORMAT_VERSION = 2
MAX_BUNDLE_BYTES = 64_000_000  # packed or unpacked
MAX_MEMBERS = 1000
_MANIFEST = "manifest.json"
_DIGEST = "sha256"  # of all other members, so that no number changes unnoticed
_DTYPES = {"<f4", "<f8", "|i1", "|u1", "<i4", "<i8", "|b1"}
# What zipfile, NumPy's header parser and our own checks raise on a damaged file.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    msgspec.MsgspecError,
    ArithmeticError,
    EOFError,
    InputError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


class _Versions(msgspec.Struct):
    format: int
    features_version: int


class _Manifest(_Versions):
    model: Model
    vectors: Vectors


def encode_bundle(model: Model) -> bytes:
    """The same model always gives the same bytes."""
    members: dict[str, bytes] = {}

    def store(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise NotImplementedError(f"a model cannot hold {type(value)}")
        name, buffer = f"{len(members)}.npy", io.BytesIO()
        np.lib.format.write_array(buffer, value, (1, 0), allow_pickle=False)
        members[name] = buffer.getvalue()
        return name

    manifest = _Manifest(FORMAT_VERSION, FEATURES_VERSION, model, make_vectors(model))
    text = msgspec.json.encode(manifest, enc_hook=store)
    members = {_MANIFEST: text, **members}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in {**members, _DIGEST: _digest(members)}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def decode_bundle(data: bytes, origin: str) -> Model:
    """Check every array and replay the test vectors. `origin` names the bundle in errors."""
    if not data.startswith(b"PK"):
        raise InputError(f"{origin}: not a model file; `gearwarden train` makes one")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            manifest, intact = _read_manifest(archive, len(data))
        with np.errstate(all="ignore"):
            check_vectors(manifest.model, manifest.vectors)
        if not intact:
            raise ValueError("it has been changed since it was trained")
    except _DAMAGE as error:
        raise InputError(f"{origin}: this model cannot be used: {error}") from error
    return manifest.model if manifest.format > 1 else _from_format_1(manifest.model)


def load_bundle(path: Path) -> Model:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BUNDLE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return decode_bundle(data, str(path))


def bundle_version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _read_manifest(archive: zipfile.ZipFile, packed_bytes: int) -> tuple[_Manifest, bool]:
    """The manifest, and whether the digest fits."""
    members = archive.infolist()
    size = max(packed_bytes, sum(member.file_size for member in members))
    if size > MAX_BUNDLE_BYTES or len(members) > MAX_MEMBERS:
        raise ValueError(f"it holds over {MAX_BUNDLE_BYTES:,} bytes or {MAX_MEMBERS} arrays")
    if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members):
        raise ValueError("it is packed in an unknown way")
    unread = {member.filename: member for member in members}
    taken: dict[str, bytes] = {}

    def read(name: str) -> bytes:
        # Once each and no more than stated, so that a small file cannot unpack into a huge one.
        if name not in unread:
            raise ValueError(f"{name} is missing")
        member = unread.pop(name)
        with archive.open(member) as file:
            taken[name] = file.read(member.file_size + 1)
        return taken[name]

    text = read(_MANIFEST)
    versions = msgspec.json.decode(text, type=_Versions)
    if not 1 <= versions.format <= FORMAT_VERSION or versions.features_version != FEATURES_VERSION:
        raise ValueError(
            f"it has format {versions.format} and features {versions.features_version}, and this "
            f"release reads up to {FORMAT_VERSION} and {FEATURES_VERSION}. Upgrade gearwarden here"
        )
    manifest = msgspec.json.decode(text, type=_Manifest, dec_hook=lambda _, n: _array(read(n)))
    expected = _digest(taken)
    return manifest, versions.format == 1 or read(_DIGEST) == expected


def _digest(members: dict[str, bytes]) -> bytes:
    parts = b"".join(hashlib.sha256(members[name]).digest() for name in sorted(members))
    return hashlib.sha256(parts).hexdigest().encode()


def _from_format_1(model: Model) -> Model:
    """It gave the nominal speed to every regime whose own was unknown."""
    if model.baseline is None:
        return model
    regimes = tuple(
        replace(regime, rpm=None)
        if regime.rpm == model.machine.rpm and not regime.rpm_range
        else regime
        for regime in model.baseline.regimes
    )
    return replace(model, baseline=replace(model.baseline, regimes=regimes))


def _array(data: bytes) -> Any:
    """Unlike np.load, this allocates nothing on a header's word."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    try:
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    except Exception as error:  # its tokenizer raises kinds of its own
        raise ValueError("an array's header is damaged") from error
    body = data[stream.tell() :]
    if dtype.str not in _DTYPES or fortran_order or math.prod(shape) * dtype.itemsize != len(body):
        raise ValueError("an array is not as its header says")
    return np.frombuffer(body, dtype).reshape(shape).copy()
