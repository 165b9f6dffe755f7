"""Why a stage is slow, as far as the turns' metrics can tell, and what to change."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from antiphon.trace.budget import spent_by_line
from antiphon.trace.graph import critical_path
from antiphon_app.report.turns import TracedTurn

SPANS_OF_LINE = {"asr": ("asr",), "first_text": ("llm", "generation", "chunk"), "tts": ("tts", "synthesis")}
MODEL_LINES = tuple(SPANS_OF_LINE)
BUSY_MACHINE = 1.5


@dataclass(frozen=True)
class Suspect:
    lines: tuple[str, ...]
    measure: Callable[[TracedTurn, str], float]
    threshold: float  # of the measure; below 1, it is a share of the time waited
    cause: str  # given the measure's median
    remedy: str  # given the section of the line's engine

    def shows_in(self, turn: TracedTurn, line: str) -> bool:
        scale = max(spent_by_line(turn.stages).get(line, 0), 50) if self.threshold < 1 else 1
        return self.measure(turn, line) >= self.threshold * scale


def _engine_of(line: str) -> str:
    return line if line in ("asr", "tts") else "llm"


def _is_local(turn: TracedTurn, line: str) -> bool:
    return line == "queue" or turn.setting(_engine_of(line), "device") != "remote"


def _uncached_tokens(turn: TracedTurn, _: str) -> float:
    return turn.metric("prompt_tokens") - turn.metric("cached_tokens")


def _connect_ms(turn: TracedTurn, line: str) -> float:
    noted = any("connect_ms" in span.notes for span in turn.spans)
    return turn.noted("connect_ms", *SPANS_OF_LINE[line]) if noted else turn.metric("connect_ms")


def _wait_at(limit: str) -> Callable[[TracedTurn, str], float]:
    def measure(turn: TracedTurn, _: str) -> float:
        wait = turn.silence_ms
        return wait if wait and wait == turn.setting("turn", limit) else 0

    return measure


# The most telling first.
SUSPECTS = (
    Suspect(
        (*MODEL_LINES, "queue"),
        lambda turn, line: turn.metric("machine_load") if _is_local(turn, line) else 0,
        BUSY_MACHINE,
        "the machine is busy, with {:.1f} processes wanting each core",
        "Stop its other work, or lower server.max_calls, and then measure again",
    ),
    Suspect(
        (*MODEL_LINES, "queue"),
        lambda turn, _: turn.metrics.get("cold_start") is True,
        1,
        "a cold start, on the first turn after the engines were loaded",
        "Measure more turns of one running server before you change {engine}.model",
    ),
    Suspect(
        ("first_text",),
        lambda turn, line: turn.noted("thinking_ms", *SPANS_OF_LINE[line]),
        0.3,
        "the model thinks for {:,.0f} ms before it answers",
        "Turn its reasoning off in llm.extra_body, or choose an llm.model that does not think",
    ),
    Suspect(
        MODEL_LINES,
        _connect_ms,
        0.3,
        "opening a connection takes {:,.0f} ms",
        "Point {engine}.base_url at a nearer server, or at one that keeps connections alive",
    ),
    Suspect(
        ("queue",),
        lambda turn, _: turn.metric("loop_lag_ms"),
        0.5,
        "the event loop is held up for {:,.0f} ms at a time",
        "Move blocking code off the loop, or lower server.max_calls",
    ),
    Suspect(
        (*MODEL_LINES, "queue"),
        lambda turn, _: turn.metric("concurrent_calls"),
        2,
        "{:.0f} calls share the engines",
        "Lower server.max_calls, or add cores",
    ),
    Suspect(
        ("first_text",),
        _uncached_tokens,
        200,
        "{:,.0f} tokens of the prompt are not cached",
        "Shorten llm.system_prompt and keep it the same from turn to turn, or lower llm.context_tokens",
    ),
    Suspect(
        ("first_text",),
        lambda turn, _: turn.stages.get("chunk", 0),
        0.6,
        "after the first token, {:,.0f} ms pass before there are enough words to speak",
        "Choose a faster llm.model, or ask for a short first sentence in llm.system_prompt",
    ),
    Suspect(
        ("asr",),
        lambda turn, _: turn.noted("retries", "asr"),
        1,
        "doubtful transcripts are decoded again",
        "Check asr.language, or choose another asr.model",
    ),
    Suspect(
        ("endpoint",),
        _wait_at("max_wait_ms"),
        1,
        "the endpointer waits its longest, {:,.0f} ms",
        "Lower turn.max_wait_ms, at the risk of cutting in",
    ),
    Suspect(
        ("endpoint",),
        _wait_at("min_wait_ms"),
        1,
        "the endpointer may not wait less than {:,.0f} ms",
        "Lower turn.min_wait_ms, at the risk of cutting in",
    ),
    Suspect(
        ("first_text", "tts"),
        lambda turn, _: turn.setting("turn", "speculate") is False and turn.source in (None, "voice"),
        1,
        "no reply is started until the turn is over",
        "Set turn.speculate = true",
    ),
    Suspect(
        ("endpoint",),
        lambda turn, _: turn.setting("turn", "eagerness") == 1,
        1,
        "the endpointer is waiting for silence, though it is as eager as it can be",
        "Lower turn.max_wait_ms, at the risk of cutting in",
    ),
    Suspect(
        ("queue",),
        lambda turn, _: any(span.name == "partial" and span.last_ms > 0 for span in turn.spans),
        1,
        "work waits behind a partial transcript",
        "Add cores, or set asr.partials = false",
    ),
    Suspect(
        MODEL_LINES,
        lambda turn, line: not _is_local(turn, line),
        1,
        "the engine's server is slow to answer",
        "Choose a faster {engine}.model, or a nearer or less busy server in {engine}.base_url",
    ),
    Suspect(
        MODEL_LINES,
        lambda turn, line: turn.setting(_engine_of(line), "device") == "cuda",
        1,
        "the model is slow, even on its GPU",
        "Choose a smaller {engine}.model, or give it a GPU of its own",
    ),
    Suspect(
        ("network", "queue"),
        lambda turn, _: turn.metric("input_stall_ms"),
        0.5,
        "the caller's audio arrives {:,.0f} ms late",
        "Check the caller's connection, or allow for it in budget.network_ms",
    ),
)

# When no metric stands out.
PLAIN = {
    "endpoint": (
        "the endpointer is waiting for silence{why}",
        "Raise turn.eagerness, at the risk of cutting in",
    ),
    "queue": ("work waits for a free core", "Add cores, or move an engine to a server, as with llm.base_url"),
    "tool": (
        "the reply waits for the tool {tool}",
        "Make that tool quicker, or bound it with tools.timeout_s",
    ),
    "asr": ("the speech model{model} is slow", "Choose a smaller asr.model, or a GPU server in asr.base_url"),
    "first_text": (
        "the language model{model} is slow to start",
        "Choose a smaller llm.model, or a GPU server in llm.base_url",
    ),
    "tts": (
        "the voice{model} is slow to start",
        "Choose a lighter tts.voice, or a GPU server in tts.base_url",
    ),
    "network": (
        "the caller is far from the server",
        "Move the server nearer, or allow for the distance in budget.network_ms",
    ),
    "playout": (
        "the voice starts with silence, or the client's buffer or device is slow",
        "Try another tts.voice, and a wired loudspeaker",
    ),
}
UNKNOWN = ("this release does not know the stage", "Look at its spans with --turn slowest")


def explain(line: str, slow: Sequence[TracedTurn], others: Sequence[TracedTurn]) -> tuple[str, str]:
    """The cause and the remedy. A suspect must show in most slow turns, and more than in the others."""
    engine = _engine_of(line)
    for suspect in (suspect for suspect in SUSPECTS if line in suspect.lines):
        shown = [turn for turn in slow if suspect.shows_in(turn, line)]
        usual = fmean([suspect.shows_in(turn, line) for turn in others] or [0])
        if len(shown) / len(slow) >= max(0.5, usual + 0.2):
            typical = median(suspect.measure(turn, line) for turn in shown)
            return suspect.cause.format(typical), suspect.remedy.format(engine=engine)
    cause, remedy = PLAIN.get(line, UNKNOWN)
    model, device = (slow[-1].setting(engine, key) for key in ("model", "device"))
    details = ", ".join(str(detail) for detail in (model, device) if detail)
    return cause.format(
        model=f" ({details})" if details else "", why=_commonest_cue(slow), tool=slowest_tool(slow)
    ), remedy


def slowest_tool(turns: Sequence[TracedTurn]) -> str:
    """The one that the turns waited longest for, in all."""
    waited: dict[str, float] = {}
    for charge in (charge for turn in turns for charge in critical_path(turn.steps())):
        if charge.step.tool:
            waited[charge.step.tool] = waited.get(charge.step.tool, 0) + charge.step.ms
    return max(waited, key=waited.__getitem__, default="that it called")


def _commonest_cue(turns: Sequence[TracedTurn]) -> str:
    """Of the endpointer's reasons, such as `trailing word +1.33 s`, those that lengthened its wait."""
    whys = [turn.endpoint.why or "" for turn in turns if turn.endpoint]
    cues = Counter(cue.strip() for why in whys for cue in re.findall(r"([^,+]+) \+[\d.]+ s", why))
    return "".join(
        f", lengthened by its '{cue}' cue" for cue, n in cues.most_common(1) if 2 * n >= len(turns)
    )
