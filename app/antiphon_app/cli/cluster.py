"""`antiphon cluster`"""

import signal
import time
from argparse import Namespace
from contextlib import suppress
from importlib.util import find_spec

import structlog

from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.specs import fetch_model
from antiphon.errors import ConfigError
from antiphon.settings import ServerSettings, Settings
from antiphon_app.cluster.local_ray import local_ray
from antiphon_app.cluster.scale import ReplicaScale
from antiphon_app.server.sockets.listening import listen, refuse_to_stand_open, spare_port

log = structlog.get_logger()


def run(args: Namespace, settings: Settings) -> None:
    if not all(map(find_spec, ("ray", "fastapi", "python_multipart"))):
        raise ConfigError('the cluster needs Ray Serve; run `pip install ".[cluster]"` in the clone')
    scale = ReplicaScale.of(
        **{name: n for name in ReplicaScale.model_fields if (n := getattr(args, name)) is not None}
    )
    stages = [stage for stage in ("asr", "tts") if settings.engine_of(stage).provider.fetch]
    if not stages:
        raise ConfigError("asr.engine and tts.engine both name other servers, so there is nothing to run")
    settings = settings.model_copy(update={"server": _checked(settings.server, args.allow_no_key)})
    # Here a missing model is one line; in a replica it would be a traceback, several times over.
    for stage in stages:
        fetch_model(stage, settings, ModelStore(settings.models.dir))
    with suppress(KeyboardInterrupt), local_ray():
        from antiphon_app.cluster.running import deployed

        signal.signal(signal.SIGTERM, signal.default_int_handler)  # after Ray has set its own
        with deployed(stages, settings, scale):
            host, port = settings.server.host, settings.server.port
            log.info(
                "ready", base_url=f"http://{f'[{host}]' if ':' in host else host}:{port}/v1", stages=stages
            )
            while True:
                time.sleep(60)


def _checked(server: ServerSettings, allow_no_key: bool) -> ServerSettings:
    """With a port that is free, which for port 0 is a real one."""
    if server.tls_cert:
        log.warning("the cluster serves plain HTTP, whatever server.tls_cert says; put a TLS proxy before it")
    server = server.model_copy(update={"allow_no_key": server.allow_no_key or allow_no_key})
    refuse_to_stand_open(server)
    listen(server).close()
    return server.model_copy(update={"port": server.port or spare_port(server)})
