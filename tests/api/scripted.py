from antiphon import Assistant
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts


def scripted(traces, *replies, settings=None, **given):
    """An assistant whose engines take no time."""
    llm = FakeLlm(*replies, first_token=0, per_token=0) if replies else None
    settings = {"traces.dir": traces, "turn.model": "", **(settings or {})}
    return Assistant(settings=settings, **{"asr": FakeAsr(), "tts": FakeTts(delay=0), "llm": llm} | given)
