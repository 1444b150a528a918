"""The federation's TLS certificates, and each node's key."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256, SHA384
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedcd.site.peers import key_text
from fedcd.study.errors import InputError
from fedcd.study.paths import write_atomically

VALID_DAYS = 825
"""The longest life that macOS accepts in a server's certificate."""


def _address(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def make_certificates(host: str) -> tuple[x509.Certificate, bytes, bytes]:
    """A new authority's certificate, and the SuperLink's certificate and key as PEM.

    The authority's own key is thrown away, so it can never vouch for anything else.
    """
    authority_key, server_key = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
    now = datetime.now(UTC)

    def name(text: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])

    def certificate(subject: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        signs = key is authority_key
        usage = x509.KeyUsage(not signs, False, False, False, False, signs, signs, False, False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(name(subject))
            .issuer_name(name("fedcd federation"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=VALID_DAYS - 1))
            .add_extension(x509.BasicConstraints(signs, 0 if signs else None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(issuer, critical=False)
        )

    hosts = map(_address, dict.fromkeys([host, "localhost", "127.0.0.1"]))
    server = (
        certificate("fedcd SuperLink", server_key)
        .add_extension(x509.SubjectAlternativeName(list(hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(authority_key, SHA384())
    )
    return (
        certificate("fedcd federation", authority_key).sign(authority_key, SHA384()),
        server.public_bytes(Encoding.PEM),
        server_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    )


def fingerprint(certificate: x509.Certificate) -> str:
    """As `openssl x509 -fingerprint -sha256` prints it."""
    return certificate.fingerprint(SHA256()).hex(":").upper()


def make_node_key(folder: Path) -> Path:
    """Write node.key and node.pub in a site's folder, and return the path of the public one."""
    private, public = folder / "node.key", folder / "node.pub"
    if not (folder / "site.toml").is_file():
        raise InputError(f"{folder} has no site.toml. Name the folder that the coordinator sent.")
    if private.exists():
        raise InputError(f"{private} exists. Delete it to make a new key, and register that.")
    key = ec.generate_private_key(ec.SECP384R1())
    write_atomically({public: f"{key_text(key.public_key())}\n".encode()})
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    write_atomically({private: secret}, mode=0o600)
    return public
