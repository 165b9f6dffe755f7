"""HTTPS, without which a browser gives the microphone only to a page on localhost."""

import ssl
from pathlib import Path
from typing import NoReturn

from antiphon.errors import ConfigError
from antiphon.settings import ServerSettings


def tls_files(settings: ServerSettings) -> tuple[Path, Path] | tuple[None, None]:
    """The certificate and its key, tried here because uvicorn would fail with a traceback."""
    if settings.tls_cert is None:
        return None, None
    cert = settings.tls_cert.expanduser()
    key = settings.tls_key.expanduser() if settings.tls_key else cert
    for name, path in (("tls_cert", cert), ("tls_key", key)):
        try:
            path.open("rb").close()
        except OSError as error:
            raise ConfigError(
                f"server.{name}: cannot read {path} ({error.strerror}); check the path"
            ) from None

    def refuse_to_prompt() -> NoReturn:
        raise ConfigError(f"server.tls_key: {key} has a passphrase; remove it with `openssl pkey`")

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, refuse_to_prompt)
    except ssl.SSLError:
        if settings.tls_key is None:
            problem = f"{cert} does not hold both a PEM certificate and its key; give the key as --tls-key"
        else:
            problem = f"{cert} and {key} are not a PEM certificate and its key; give a matching pair"
        raise ConfigError(f"server.tls_cert: {problem}") from None
    return cert, key
