"""The tools that the server runs itself."""

from antiphon.settings.section import Seconds, Section


class ToolSettings(Section):
    timeout_s: Seconds = 30
