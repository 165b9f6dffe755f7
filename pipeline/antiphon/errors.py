"""Failures that a user can act on. Each message is one line that names the cause and the fix."""

import structlog


class AntiphonError(Exception):
    """Shown to the user as it is, without a traceback."""


class ConfigError(AntiphonError):
    """A setting, config file or profile is wrong."""


class AudioError(AntiphonError):
    """A recording cannot be used."""


class ModelError(AntiphonError):
    """A model cannot be found, fetched, converted or loaded."""


class EngineError(AntiphonError):
    """An engine failed while working. The call outlives it."""

    may_pass = True  # the same request might succeed in a moment
    retry_after_s = 0.0  # but not before this, its server says
    blames_request = False  # the engine is sound, and other requests will succeed


class DeadlineError(EngineError):
    """An engine was silent for longer than a caller should wait."""

    may_pass = False


class ContextOverflowError(EngineError):
    """The prompt does not fit the language model; a shorter one may."""


class RequestError(AntiphonError):
    """A client asked for something that cannot be done. The call goes on."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.param = param


def describe(error: Exception) -> str:
    """One line for the user. Anything that is not an AntiphonError is a bug, and is logged in full."""
    if isinstance(error, AntiphonError):
        return str(error)
    structlog.get_logger().error("unexpected failure", exc_info=error)
    return f"unexpected {type(error).__name__}; the log has the details"
