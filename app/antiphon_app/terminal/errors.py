"""The ways in which a call from the terminal can fail."""

from antiphon.errors import AntiphonError


class DeviceError(AntiphonError):
    """An audio library or device is missing, refuses to open, or has stopped."""


class CallError(AntiphonError):
    """The server cannot be reached, or the call cannot go on."""


class ServerLostError(CallError):
    """The connection closed, or went silent, after the call had begun."""
