"""How long each stage may keep the caller waiting."""

from collections.abc import Iterable, Mapping

from antiphon.settings import BudgetSettings

# The first token and the first speakable text trade against each other, so they share a line.
LINE_OF_STAGE = {"llm": "first_text", "chunk": "first_text"}
OUTSIDE_SERVER = ("network", "playout")
BESIDE_ENDPOINT = ("asr", "first_text", "tts")  # work that goes on during the endpointer's silence
HIDDEN_MS = 1


def budget_lines(settings: BudgetSettings) -> dict[str, float]:
    return {name.removesuffix("_ms"): limit for name, limit in settings.model_dump().items()}


def spent_by_line(stages: Mapping[str, float]) -> dict[str, float]:
    spent = dict(stages)
    for stage, line in LINE_OF_STAGE.items():
        if stage in spent:
            spent[line] = spent.get(line, 0) + spent.pop(stage)
    return spent


def overruns(
    stages: Mapping[str, float], taken: Mapping[str, float], budget: Mapping[str, float]
) -> dict[str, float]:
    """How far each line's wait is over what it was allowed. That is negative for a line that kept within it.

    The budget is for stages in series. Where one hides another, it may use what the hidden one left. A stage
    with no line, such as a tool, may use whatever all the others left.
    """
    spent = spent_by_line(stages)
    over = {line: ms - budget.get(line, 0) for line, ms in spent.items()}
    if not (borrowers := [line for line, ms in over.items() if ms > 0]):
        return over
    took, slack_ms = spent_by_line(taken), HIDDEN_MS + stages.get("queue", 0)
    hidden = [line for line, ms in spent.items() if took[line] > ms + slack_ms]
    left = {line: ms - spent.get(line, 0) for line, ms in budget.items() if line not in OUTSIDE_SERVER}
    for line in sorted(borrowers, key=lambda line: line not in budget):
        lenders: Iterable[str] = ()
        if line not in budget:
            lenders = left
        elif line == "endpoint" and (behind := [one for one in hidden if one in BESIDE_ENDPOINT]):
            lenders = (*behind, "queue")
        elif line in BESIDE_ENDPOINT and "endpoint" in hidden:
            lenders = ("endpoint",)
        for lender in lenders:
            if (loan := min(left.get(lender, 0), over[line])) > 0:
                left[lender] -= loan
                over[line] -= loan
    return over


def over_budget(overruns: Mapping[str, float]) -> list[str]:
    return [line for line, ms in overruns.items() if ms > 0.01]
