"""What all the parts of one call share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from antiphon.call.engines import Engines
from antiphon.call.options import CallOptions
from antiphon.conversation.history import History
from antiphon.dialog.facts import Fact
from antiphon.events import Event
from antiphon.ids import new_id, request_id
from antiphon.listen.listener import RecognitionConfig
from antiphon.listen.recognition import BufferedRecognitionStream, RecognitionStream
from antiphon.listen.streaming import LiveRecognitionStream
from antiphon.settings import Settings
from antiphon.tasks import Tasks
from antiphon.tools.toolbox import Toolbox

# The most audio in one ASR request. A server's pieces are longer, since each costs a round trip.
LOCAL_PASS_S = 13
REMOTE_PASS_S = 30


@dataclass
class CallContext:
    """Parts report through `tell` and `emit`, and never call back into the session."""

    settings: Settings
    engines: Engines
    options: CallOptions  # the one copy; parts read it when they need it
    tell: Callable[[Fact], None]  # to turn-taking
    emit: Callable[[Event], None]  # to the caller and to observers
    id: str = field(default_factory=lambda: new_id("call"))
    history: History = field(default_factory=History)
    tasks: Tasks = field(default_factory=Tasks)

    @property
    def toolbox(self) -> Toolbox:
        return self.options.toolbox or self.engines.tools

    def request_id(self, turn: int) -> str:
        return request_id(self.id, turn)

    def recognition_config(self) -> RecognitionConfig:
        settings, asr = self.settings, self.engines.asr.capabilities
        return RecognitionConfig(
            self.id,
            self._recognition_stream(),
            self.engines.turn_model,
            partials=(asr.streams or not asr.metered)
            if settings.asr.partials is None
            else settings.asr.partials,
            streams=asr.streams,
            speculates=settings.turn.speculate,
            anticipates=asr.checks_prefix,
            is_asr_local=asr.local,
            is_loaded=self.engines.is_loaded,
            is_crowded=self.engines.vitals.is_crowded,
            detects_turns=lambda: self.options.detects_turns,
            is_english=settings.asr.language == "en",
            longest_turn_s=settings.turn.max_length_s,
        )

    def _recognition_stream(self) -> RecognitionStream:
        asr, can = self.engines.asr, self.engines.asr.capabilities
        if can.streams:
            return LiveRecognitionStream(asr.listen, self.tasks, self.id)
        return BufferedRecognitionStream(asr, LOCAL_PASS_S if can.local else REMOTE_PASS_S, can.checks_prefix)
