"""How text becomes a stream of audio, whichever engine voices it."""

from antiphon.settings.section import Section


class SpeechSettings(Section):
    pass
