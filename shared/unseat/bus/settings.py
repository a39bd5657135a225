"""How to reach NATS, and what it should keep."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unseat.base.errors import InputError

_CREDS = re.compile(r"BEGIN NATS USER JWT-*\n[-.\w]+\n.*BEGIN USER NKEY SEED-*\nSU[A-Z2-7]{56}\n", re.DOTALL | re.ASCII)


@dataclass(frozen=True)
class Access:
    role: str = "reader"  # names the inbox, so that permissions can keep one user from another's replies
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    password_file: str | None = None
    creds: str | None = None
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    tls_first: bool = False

    def client_options(self) -> dict[str, Any]:
        """The files are read for each connection, so that a rotated secret needs no restart."""
        password = _read("--nats-password-file", self.password_file) if self.password_file else self.password
        if self.creds and not _CREDS.search(_read("--nats-creds", self.creds)):
            raise InputError(f"--nats-creds {self.creds}: it does not hold a user's JWT and NKey seed")
        login = {"user": self.user, "password": password, "user_credentials": self.creds}
        return login | {"tls": self._tls(), "tls_handshake_first": self.tls_first}

    def _tls(self) -> ssl.SSLContext | None:
        if not (self.ca or self.cert):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca)
        except OSError as error:
            raise InputError(f"--nats-ca {self.ca}: {_why(error, 'a PEM certificate')}") from error
        try:
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")  # or OpenSSL would prompt for one
        except OSError as error:
            files = f"--nats-cert {self.cert}" + (f", --nats-key {self.key}" if self.key else "")
            raise InputError(f"{files}: {_why(error, 'a PEM certificate with its unencrypted key')}") from error
        return context


@dataclass(frozen=True)
class Storage:
    """None leaves an existing stream's setting alone, and gives a new stream the default."""

    replicas: int | None = None
    seconds: float | None = None
    size: int | None = None


def _why(error: OSError, expected: str) -> str:
    return f"it is not {expected}" if isinstance(error, ssl.SSLError) else str(error.strerror)


def _read(flag: str, path: str) -> str:
    try:
        text = Path(path).read_bytes().decode().rstrip("\r\n")
    except OSError as error:
        raise InputError(f"{flag} {path}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise InputError(f"{flag} {path}: it is not UTF-8 text") from None
    if not text:
        raise InputError(f"{flag} {path}: it is empty")
    return text
