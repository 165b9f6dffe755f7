"""Admits requests for speech, on whichever route they come."""

from antiphon.engines.job import Urgency
from antiphon.engines.protocols import Tts
from antiphon.engines.tts.traits import traits_of
from antiphon.errors import RequestError
from antiphon.settings import Settings
from antiphon.speak.manuscript import Manuscript
from antiphon.speak.narration import Narration
from antiphon.speak.pace import Pace
from antiphon.speak.text.presets import PRESETS, chunks_of_about
from antiphon_app.server.speech.orders import Order

READ_WITHIN_S = 120  # a client that reads nothing for so long loses its place


class Desk:
    def __init__(self, tts: Tts, settings: Settings, urgency: Urgency = Urgency.BACKGROUND) -> None:
        """No request's work is more urgent than `urgency`, which by default puts all of it behind calls."""
        self.running: set[Narration] = set()
        self._tts = tts
        self._settings = settings
        self._urgency = urgency
        self._pace = Pace(settings.tts.speed)

    def admit(self, order: Order, text: str, more: bool = False) -> Narration:
        """It holds a place until `release`."""
        limits = self._settings.speech
        manuscript = Manuscript(text, limits.max_characters, more)
        voicing = traits_of(self._tts).voicing(order.voice, order.speed)
        if len(self.running) >= limits.max_requests:
            raise RequestError("server_busy", "The voice has all the requests it can take. Try again soon.")
        preset = chunks_of_about(order.chunk_words) if order.chunk_words else PRESETS[order.preset]
        narration = Narration(
            self._tts, self._settings, manuscript, preset, self._pace, voicing, self._urgency
        )
        self.running.add(narration)
        return narration

    def release(self, narration: Narration) -> None:
        self.running.discard(narration)
