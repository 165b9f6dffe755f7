"""Failures that a user can act on. Each message is one line that names the cause and the fix."""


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


class ContextOverflowError(EngineError):
    """The prompt does not fit the language model; a shorter one may."""
