"""A site's certificate authority. It makes keys that are missing, and never replaces one."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gearwarden.agent.host.files import write_atomically
from gearwarden.models.errors import InputError
from gearwarden.tools.remote.keys import write_private_key

# A Raspberry Pi has no clock battery, and a plant may have no time service. Its alarms must get
# through whatever date it believes in, and must not stop on some anniversary. Revoke instead.
ALWAYS = (datetime(1970, 1, 1, tzinfo=UTC), datetime(2099, 12, 31, tzinfo=UTC))
BROWSER_LIFE = timedelta(days=820)  # Apple's devices refuse a server's certificate of over 825

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


class Pair(NamedTuple):
    certificate: Path
    key: Path


def _pair(folder: Path, name: str) -> Pair:
    return Pair(folder / f"{name}.crt", folder / f"{name}.key")


class Authority:
    """Kept in a folder: ca.crt and ca.key, and clients/, servers/ and revoked/."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.certificate, key_path = _pair(folder, "ca")
        self._own = _load_certificate(self.certificate)
        self._key = _load_key(key_path, self._own)

    @staticmethod
    def create(folder: Path, name: str) -> None:
        """Unless the folder already holds one."""
        own = _pair(folder, "ca")
        if not own.certificate.exists():
            folder.mkdir(mode=0o700, exist_ok=True)
            key, subject = _key_for(own), _subject(f"gearwarden {name}"[:64])
            draft = _draft(subject, subject, key, ALWAYS, is_authority=True)
            _save(own.certificate, draft.sign(key, SHA256()))

    def client(self, name: str) -> Pair:
        """The login of a gateway or a role. It cannot pass for a server."""
        pair = _pair(self._folder / "clients", name)
        key = _key_for(pair)
        if not pair.certificate.exists():
            self._issue(pair, name, key, ALWAYS, ExtendedKeyUsageOID.CLIENT_AUTH)
        return pair

    def server(self, name: str, hosts: Sequence[str], for_browsers: bool = False) -> Pair:
        """Its certificate is renewed, for the same key, if the hosts change or it is ageing."""
        pair = _pair(self._folder / "servers", name)
        key, now = _key_for(pair), datetime.now(UTC)
        names = x509.SubjectAlternativeName(map(_host_name, hosts))
        if pair.certificate.exists():
            present = _load_certificate(pair.certificate)
            fresh = present.not_valid_after_utc > now + BROWSER_LIFE * 0.9
            if fresh and any(extension.value == names for extension in present.extensions):
                return pair
        dates = (now - timedelta(days=1), now + BROWSER_LIFE) if for_browsers else ALWAYS
        self._issue(pair, f"gearwarden {name}", key, dates, ExtendedKeyUsageOID.SERVER_AUTH, names)
        return pair

    def revoke(self, names: Sequence[str]) -> None:
        """The next `client` of such a name gets a new key."""
        issued = {path.stem for path in self._folder.glob("clients/*.crt")}
        gone = {path.stem.rpartition(".")[0] for path in self._folder.glob("revoked/*.crt")}
        if unknown := set(names) - issued - gone:
            raise InputError(f"{self._folder / 'clients'}: no certificate for {min(unknown)!r}")
        usages = [one.value for one in self._own.extensions if isinstance(one.value, x509.KeyUsage)]
        if names and not all(usage.crl_sign for usage in usages):
            raise InputError(
                f"{self.certificate}: its key usage lacks cRLSign, so it cannot revoke"
            )
        (self._folder / "revoked").mkdir(exist_ok=True)
        for name in issued.intersection(names):
            pair = _pair(self._folder / "clients", name)
            serial = _load_certificate(pair.certificate).serial_number
            retired = _pair(self._folder / "revoked", f"{name}.{serial:x}")
            # The key goes first: an interruption must not leave it to be certified again.
            if pair.key.exists():
                pair.key.rename(retired.key)
            pair.certificate.rename(retired.certificate)

    def revocation_list(self) -> bytes | None:
        revoked = [
            x509.RevokedCertificateBuilder(_load_certificate(path).serial_number, ALWAYS[0]).build()
            for path in sorted(self._folder.glob("revoked/*.crt"))
        ]
        if not revoked:
            return None
        draft = x509.CertificateRevocationListBuilder(self._own.subject, *ALWAYS, [], revoked)
        return draft.sign(self._key, SHA256()).public_bytes(Encoding.PEM)

    def _issue(
        self,
        pair: Pair,
        name: str,
        key: Key,
        dates: tuple[datetime, datetime],
        purpose: x509.ObjectIdentifier,
        hosts: x509.SubjectAlternativeName | None = None,
    ) -> None:
        draft = _draft(self._own.subject, _subject(name), key, dates, is_authority=False)
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (signer, x509.ExtendedKeyUsage([purpose]), hosts):
            if extension is not None:
                draft = draft.add_extension(extension, critical=False)
        _save(pair.certificate, draft.sign(self._key, SHA256()))


def _draft(
    issuer: x509.Name,
    subject: x509.Name,
    key: Key,
    dates: tuple[datetime, datetime],
    is_authority: bool,
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), *dates
        )
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _key_for(pair: Pair) -> Key:
    if pair.certificate.exists():
        return _load_key(pair.key, _load_certificate(pair.certificate))
    if not pair.key.exists():
        write_private_key(pair.key, ec.generate_private_key(ec.SECP256R1()))
    return _load_key(pair.key, None)


def _load_key(path: Path, certificate: x509.Certificate | None) -> Key:
    if not path.exists():
        raise InputError(f"{path}: missing, and a key is never replaced; restore it from a backup")
    try:
        key = load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Key):
        raise InputError(f"{path}: not an EC or RSA private key in PEM with no passphrase")
    if certificate and certificate.public_key() != key.public_key():
        raise InputError(f"{path}: not the key of the certificate beside it")
    return key


def _load_certificate(path: Path) -> x509.Certificate:
    if not path.exists():
        raise InputError(f"{path}: missing; restore it from a backup")
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise InputError(f"{path}: not a certificate in PEM") from None


def _save(path: Path, certificate: x509.Certificate) -> None:
    write_atomically(path, certificate.public_bytes(Encoding.PEM))
