"""The certificate that HTTPS is served with."""

import os
import socket
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from unseat.base.errors import InputError

LIFETIME = timedelta(days=365)


def load(context: ssl.SSLContext, certificate: str, key: str) -> None:
    def no_password() -> str:  # or OpenSSL would ask for one on the terminal
        raise InputError(f"{key}: the key is encrypted; give one that is not")

    for path in (certificate, key):
        if not os.access(path, os.R_OK) or os.path.isdir(path):
            raise InputError(f"{path}: there is no such file, or it cannot be read")
    try:
        context.load_cert_chain(certificate, key, no_password)
    except OSError as error:
        raise InputError(f"{certificate} and {key} are not a certificate and its key, in PEM: {error}") from error


def load_self_signed(context: ssl.SSLContext) -> None:
    """The ssl module reads only files. These are pipes, so that no disk holds the key, and none need be writable."""
    pipes = []
    for content in self_signed():
        reading, writing = os.pipe()
        os.write(writing, content)
        os.close(writing)
        pipes.append(reading)
    try:
        context.load_cert_chain(*(f"/dev/fd/{pipe}" for pipe in pipes))
    finally:
        for pipe in pipes:
            os.close(pipe)


def self_signed(host: str | None = None, now: datetime | None = None) -> tuple[bytes, bytes]:
    """A certificate for the host, by default this one, and its key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, serial, now = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number(), now or datetime.now(UTC)
    # The name is unique, since TLS libraries look a trusted certificate up by it.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"unseat {serial:x}")])
    local = [x509.DNSName("localhost"), x509.DNSName(socket.gethostname()), x509.IPAddress(ip_address("127.0.0.1"))]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, now - timedelta(hours=1), now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)] if host else local), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
