"""Import paths for `serve run` and KubeRay: `antiphon_app.cluster.apps:transcriptions` and `:speech`."""

from typing import Any

from ray import serve

from antiphon.config import load_settings
from antiphon.errors import ConfigError
from antiphon.settings import FallbackSettings, Settings
from antiphon_app.cluster.replicas import AsrReplica, TtsReplica
from antiphon_app.cluster.scale import MOST_IN_A_REPLICA, ReplicaScale

REPLICAS = {"asr": AsrReplica, "tts": TtsReplica}


def transcriptions(args: dict[str, Any]) -> serve.Application:
    return _from_arguments("asr", **args)


def speech(args: dict[str, Any]) -> serve.Application:
    return _from_arguments("tts", **args)


def application(stage: str, settings: Settings, scale: ReplicaScale) -> serve.Application:
    section = settings.asr if stage == "asr" else settings.tts
    if section.provider.needs_url:
        raise ConfigError(f"{stage}.engine names another server; the cluster runs embedded engines")
    # Falling back is the gateways' choice, and admitting requests is Ray's.
    admitting = settings.speech.model_copy(update={"max_requests": MOST_IN_A_REPLICA})
    settings = settings.model_copy(update={"fallback": FallbackSettings(), "speech": admitting})
    deployment = serve.deployment(REPLICAS[stage]).options(**scale.options(section.device))
    return deployment.bind(settings, scale.cores)


def _from_arguments(
    stage: str, config: str | list[str] | None = None, set: str | list[str] | None = None, **scale: Any
) -> serve.Application:
    """`config` and `set` are as on the command line. `serve run` can give only one of each."""
    configs, overrides = ([given] if isinstance(given, str) else given or [] for given in (config, set))
    return application(stage, load_settings(configs, overrides), ReplicaScale.of(**scale))
