"""Deploys the stages on the Ray that this process started."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import ray
from ray import serve

from antiphon.errors import ConfigError, ModelError
from antiphon.settings import Settings
from antiphon_app.cluster.apps import application
from antiphon_app.cluster.scale import ReplicaScale

ROUTES = {"asr": "/v1/audio/transcriptions", "tts": "/v1/audio/speech"}
QUIET = {"log_level": "WARNING", "enable_access_log": False}
KEEP_ALIVE_S = 150  # longer than a gateway keeps an idle connection


@contextmanager
def deployed(stages: Sequence[str], settings: Settings, scale: ReplicaScale) -> Iterator[None]:
    """Entered once every replica is warm."""
    scale = _fitted(scale, [getattr(settings, stage).device for stage in stages])
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    address = {"host": settings.server.host, "port": settings.server.port}
    serve.start(http_options={**address, "keep_alive_timeout_s": KEEP_ALIVE_S}, logging_config=QUIET)
    try:
        targets = [serve.RunTarget(application(s, settings, scale), s, ROUTES[s], QUIET) for s in stages]
        try:
            serve.run_many(targets)
        except RuntimeError as error:
            raise ModelError(f"a replica did not start: {_why_not_started() or error}") from None
        yield
    finally:
        serve.shutdown()  # type: ignore[no-untyped-call]


def _why_not_started() -> str | None:
    """Ray keeps the replica's whole traceback, which ends with our one line."""
    apps = serve.status().applications.values()
    messages = "\n".join(deployment.message for app in apps for deployment in app.deployments.values())
    lines = re.findall(r"^[\w.]*Error: (.+)", messages, re.MULTILINE)
    return lines[-1] if lines else None


def _fitted(scale: ReplicaScale, devices: Sequence[str]) -> ReplicaScale:
    """Ray would wait for ever for a machine with room, and none will come."""
    room = {}
    for resource, fix in {"CPU": "lower --cpus", "GPU": "lower --gpus, or set the device to cpu"}.items():
        if need := sum(scale.needs(device)[resource] for device in devices):
            there = ray.cluster_resources().get(resource, 0)
            room[resource] = int(there / need + 1e-9)
            if room[resource] < scale.min_replicas:
                wanted = f"{need * scale.min_replicas:g} {resource}s"
                raise ConfigError(f"the replicas need {wanted} and this machine has {there:g}; {fix}")
    return scale.model_copy(update={"max_replicas": scale.max_replicas or min(room.values())})
