"""The server's own tools, by name."""

from collections.abc import Sequence

from antiphon.engines.protocols import ToolSpec
from antiphon.messages import ToolCall


class Toolbox:
    @property
    def specs(self) -> Sequence[ToolSpec]:
        return ()

    def __contains__(self, name: str) -> bool:
        return any(spec.name == name for spec in self.specs)

    async def run(self, call: ToolCall) -> str:
        """The result, for the model to read. A failure of any kind is a result too."""
        return f"Error: there is no tool named {call.name}."
