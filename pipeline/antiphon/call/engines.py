"""What every call shares."""

from collections.abc import Callable
from dataclasses import dataclass, field

from antiphon.audio.pcm import Samples
from antiphon.engines.metering import Meter
from antiphon.engines.protocols import TurnDetector
from antiphon.engines.resilience.resilient import ResilientAsr, ResilientLlm, ResilientTts
from antiphon.tools.toolbox import Toolbox
from antiphon.trace.vitals import Vitals


@dataclass(frozen=True)
class Engines:
    """The loaded engines and the server's tools. Each engine has its `capabilities`."""

    asr: ResilientAsr
    llm: ResilientLlm
    tts: ResilientTts
    speech_probability: Callable[[], Callable[[Samples], float]]  # makes one call's own VAD model
    turn_model: TurnDetector | None = None
    names: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by stage, for traces
    vitals: Vitals = field(default_factory=Vitals)
    meter: Meter = field(default_factory=Meter)
    tools: Toolbox = field(default_factory=Toolbox)
    trouble: Callable[[], str | None] = lambda: None  # what only a restart can mend, if anything
    is_loaded: Callable[[], bool] = lambda: False  # whether callers are waiting behind each other's work
    busy_s: Callable[[], float] = lambda: 0  # so far, of all the cores, in work that callers waited for

    @property
    def any_is_local(self) -> bool:
        return any(stage.capabilities.local for stage in (self.asr, self.llm, self.tts))
