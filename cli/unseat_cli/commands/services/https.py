"""From the flags to an HTTPS listener."""

import os
from argparse import Namespace
from functools import partial
from pathlib import Path

from unseat.base.errors import InputError
from unseat.runtime.certificates import self_signed
from unseat.runtime.endpoints import Https
from unseat_cli.flags.upstream import SECURE_PORT


def https_from(args: Namespace) -> Https | None:
    """Nothing listens unless a flag asks for it."""
    if bool(args.tls_cert_file) != bool(args.tls_private_key_file):
        raise InputError("give both --tls-cert-file and --tls-private-key-file, or neither")
    if args.secure_port == 0 or not (args.secure_port or args.bind_address or args.tls_cert_file or args.cert_dir):
        return None
    files = (args.tls_cert_file, args.tls_private_key_file) if args.tls_cert_file else _kept_in(args.cert_dir)
    address = (args.bind_address or "0.0.0.0", args.secure_port or SECURE_PORT)
    return Https(address, files, tls13_only=args.tls_min_version == "VersionTLS13")


def _kept_in(folder: str | None) -> tuple[str, str] | None:
    if folder is None:
        return None
    certificate, key = Path(folder, "descheduler.crt"), Path(folder, "descheduler.key")
    try:
        if not (certificate.exists() or key.exists()):
            os.makedirs(folder, exist_ok=True)
            for path, content, mode in zip((certificate, key), self_signed(), (0o644, 0o600), strict=True):
                with open(path, "xb", opener=partial(os.open, mode=mode)) as file:
                    file.write(content)
    except OSError as error:
        raise InputError(f"--cert-dir {folder}: {error.strerror}") from error
    return str(certificate), str(key)
