"""A member's lasting keys: P-256 for TLS, Ed25519 to sign, X25519 to agree on keys.

gRPC does not take Ed25519 certificates. ECDSA signatures are random, and a repeated release must repeat its bytes.
"""

import datetime
import secrets
from dataclasses import dataclass, field
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from fedanon.crypto.prg import derive

# Members are known by their certificate's bytes, never by a name in it, so all certificates carry this one.
TLS_NAME = "member.fedanon.invalid"


@dataclass(frozen=True)
class Identity:
    """The certificate and its key as PEM, and the other two private keys as hex."""

    certificate: str
    tls_key: str = field(repr=False)
    signing_key: str = field(repr=False)
    exchange_key: str = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        """New keys from the operating system's randomness."""
        key = ec.generate_private_key(ec.SECP256R1())
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return cls(_certificate(key), pem.decode(), secrets.token_hex(32), secrets.token_hex(32))

    @property
    def public_signing_key(self) -> str:
        """The Ed25519 key that checks this member's signatures, in hexadecimal."""
        return self._signer.public_key().public_bytes_raw().hex()

    @property
    def public_exchange_key(self) -> str:
        """The X25519 key with which others agree on secrets with this member, in hexadecimal."""
        return self._exchanger.public_key().public_bytes_raw().hex()

    def sign(self, purpose: str, data: bytes) -> bytes:
        """A signature that is valid for this purpose only."""
        return self._signer.sign(_labelled(purpose, data))

    def lasting_key(self, public_exchange_key: str) -> bytes:
        """The key that this identity shares with another one."""
        secret = self._exchanger.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public_exchange_key)))
        return derive(secret, " ".join(["fedanon lasting", *sorted([self.public_exchange_key, public_exchange_key])]))

    @property
    def _signer(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(self.signing_key))

    @property
    def _exchanger(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(bytes.fromhex(self.exchange_key))


def is_signed(public_signing_key: str, purpose: str, data: bytes, signature: bytes) -> bool:
    """Whether the key's holder signed this data for this purpose."""
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_signing_key))
    try:
        key.verify(signature, _labelled(purpose, data))
    except InvalidSignature:
        return False
    return True


def is_certificate(pem: str) -> bool:
    """Whether this is exactly one certificate, spelled as TLS libraries hand it back."""
    try:
        return x509.load_pem_x509_certificate(pem.encode()).public_bytes(serialization.Encoding.PEM).decode() == pem
    except (ValueError, x509.InvalidVersion):
        return False


def _labelled(purpose: str, data: bytes) -> bytes:
    return f"fedanon {purpose}\0".encode() + data


def _certificate(key: ec.EllipticCurvePrivateKey) -> str:
    # A subject of its own and key identifiers let TLS find this certificate among the roster's.
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"fedanon {secrets.token_hex(8)}")])
    builder = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        # The roster decides how long a key counts, so no member's clock can lock another out.
        .not_valid_before(datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
        .not_valid_after(datetime.datetime(9999, 12, 31, 23, 59, 59, tzinfo=datetime.UTC))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(TLS_NAME)]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
    )
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
