import pytest

from antiphon.trace.what_if import Scale, SetTo
from antiphon_app.report.forecast import changed
from antiphon_app.report.turns import as_turn
from tests.report.records import BOOK, record, span, spoken_turn
from tests.support.fakes import FakeAsr, FakeLlm, FakeTools, FakeTts

FRAME_MS = 32  # the endpointer decides once a frame


def predict(record, change):
    return changed(as_turn(record), change).stages


async def run(wait=600, asr=0.2, llm=0.5, per_token=0.04, tts=0.2, speculate="true", tool=None):
    settings = (f"turn.min_wait_ms={wait}", f"turn.max_wait_ms={wait}", f"turn.speculate={speculate}")
    model = FakeLlm(*([[BOOK], "It is booked."] if tool else []), first_token=llm, per_token=per_token)
    return await spoken_turn(*settings, asr=FakeAsr(asr), llm=model, tts=FakeTts(tts), tools=FakeTools(tool))


@pytest.mark.virtual
@pytest.mark.parametrize("speculate", ["true", "false"])
@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ({}, {"llm": Scale(0.5)}, {"llm": 0.25, "per_token": 0.02}),
        ({}, {"llm": SetTo(100)}, {"llm": 0.1}),
        ({}, {"first_text": SetTo(330)}, {"llm": 0.25, "per_token": 0.02}),
        ({}, {"endpoint": SetTo(200)}, {"wait": 200}),
        ({}, {"endpoint": Scale(3)}, {"wait": 1800}),
        ({}, {"asr": Scale(4)}, {"asr": 0.8}),
        ({"asr": 0.9}, {"asr": SetTo(100)}, {"asr": 0.1}),
        ({"asr": 0.9}, {"endpoint": SetTo(200)}, {"wait": 200}),
        ({"tool": 2}, {"tool": Scale(0.5)}, {"tool": 1}),
        ({"tool": 2, "wait": 1000}, {"llm": Scale(0.5)}, {"llm": 0.25, "per_token": 0.02}),
        ({"tool": 2, "wait": 1000}, {"endpoint": SetTo(200)}, {"wait": 200}),
        ({"wait": 1000}, {"llm": Scale(0.1)}, {"llm": 0.05, "per_token": 0.004}),
        ({"wait": 2000}, {"tts": Scale(0.5)}, {"tts": 0.1}),
        ({"wait": 2000}, {"endpoint": SetTo(200), "tts": SetTo(50)}, {"wait": 200, "tts": 0.05}),
    ],
)
async def test_a_prediction_matches_a_rerun_with_that_change(before, change, after, speculate):
    recorded = await run(**before, speculate=speculate)
    rerun = await run(**before | after, speculate=speculate)
    predicted = predict(recorded, change)
    assert predict(recorded, {}) == recorded["stages"]
    assert sum(predicted.values()) == pytest.approx(rerun["first_audio_ms"], abs=FRAME_MS)
    assert predicted == pytest.approx(rerun["stages"], abs=FRAME_MS)


@pytest.mark.virtual
async def test_a_hidden_stage_shows_no_gain():
    recorded = await run(wait=2000)
    assert predict(recorded, dict.fromkeys(["asr", "llm", "tts"], Scale(0.1))) == recorded["stages"]


def test_a_turn_is_not_given_a_stage_that_it_never_had():
    spans = [span("llm", 0, 200), span("playout", 200, 200)]
    typed = record(endpoint=0, asr=0, llm=200, network=0, fields={"spans": spans})
    change = dict.fromkeys(["endpoint", "asr", "network"], SetTo(150))
    assert predict(typed, change) == typed["stages"] | {"network": 150}


def committed_turn():
    """Push-to-talk over a network, with a wait for a core and a stage from a later release."""
    spans = [
        span("llm", -900, -100, discarded=True),
        span("uplink", 0, 40),
        span("endpoint", 40, 40),
        span("asr", 40, 240, queued_ms=50),
        span("llm", 240, 440),
        span("chunk", 540, 560),
        span("tts", 560, 660),
        span("downlink", 660, 700),
        span("playout", 700, 730),
    ]
    stages = {"queue": 50, "asr": 150, "llm": 200, "tool": 100, "chunk": 20, "tts": 100, "network": 80}
    return record(**stages, playout=30, fields={"spans": spans})


@pytest.mark.parametrize(
    ("change", "moved"),
    [
        ({"network": SetTo(20)}, {"network": 20}),
        ({"asr": Scale(0.5)}, {"asr": 75}),
        ({"tool": SetTo(10)}, {"tool": 10}),
        ({"queue": Scale(0.5)}, {"queue": 25}),
        ({"queue": SetTo(10)}, {"queue": 10}),
        ({"playout": Scale(0)}, {"playout": 0}),
        ({"endpoint": SetTo(200)}, {}),
    ],
)
def test_a_change_moves_only_its_own_stage_in_a_turn_without_overlap(change, moved):
    turn = committed_turn() | {"source": "commit"}
    assert predict(turn, change) == turn["stages"] | moved


def test_without_spans_nothing_is_taken_to_be_hidden():
    turn = record(endpoint=400, llm=300, chunk=100)
    change = {"llm": Scale(0.5), "endpoint": SetTo(200)}
    assert predict(turn, change) == {"endpoint": 200, "llm": 150, "chunk": 50}
    assert predict(record(outcome="failed"), change) == {}


def test_queueing_that_was_hidden_is_waited_for_once_it_is_uncovered():
    spans = [
        span("pause", 0, 50),
        span("endpoint", 0, 900),
        span("asr", 50, 150),
        span("llm", 150, 500, queued_ms=300),
    ]
    spans += [span("chunk", 500, 512), span("tts", 512, 600), span("playout", 900, 900)]
    turn = record(endpoint=900, queue=0, asr=0, llm=0, fields={"spans": spans, "endpoint": {"wait_ms": 900}})
    predicted = predict(turn, {"endpoint": SetTo(200)})
    assert (sum(predicted.values()), predicted["queue"]) == (600, 300)
