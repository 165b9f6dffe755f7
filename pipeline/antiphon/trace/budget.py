"""How long each stage may keep the caller waiting."""

from collections.abc import Mapping

from antiphon.settings import BudgetSettings

# The first token and the first speakable text trade against each other, so they share a line.
LINE_OF_STAGE = {"llm": "first_text", "chunk": "first_text"}
OUTSIDE_SERVER = ("network", "playout")
BESIDE_ENDPOINT = ("asr", "first_text", "tts")  # work that goes on during the endpointer's silence
HIDDEN_MS = 1


def budget_lines(settings: BudgetSettings) -> dict[str, float]:
    return {name.removesuffix("_ms"): limit for name, limit in settings.model_dump().items()}


def spent_by_line(stages: Mapping[str, float]) -> dict[str, float]:
    spent: dict[str, float] = {}
    for stage, ms in stages.items():
        line = LINE_OF_STAGE.get(stage, stage)
        spent[line] = spent.get(line, 0) + ms
    return spent


def overruns(
    stages: Mapping[str, float], taken: Mapping[str, float], budget: Mapping[str, float]
) -> dict[str, float]:
    """How far each line's wait is over what it was allowed. That is negative for a line that kept within it.

    The budget is for stages in series. Where one hides another, it may use what the hidden one left. A stage
    with no line, such as a tool, may use whatever all the others left.
    """
    spent, took = spent_by_line(stages), spent_by_line(taken)
    over = {line: ms - budget[line] for line, ms in spent.items() if line in budget}
    hidden = [line for line in over if took[line] > spent[line] + HIDDEN_MS + stages.get("queue", 0)]
    left = {
        line: max(limit - spent.get(line, 0), 0)
        for line, limit in budget.items()
        if line not in OUTSIDE_SERVER
    }

    def lend(lenders: list[str], borrower: str) -> None:
        for lender in lenders:
            loan = min(left.get(lender, 0), max(over[borrower], 0))
            left[lender], over[borrower] = left.get(lender, 0) - loan, over[borrower] - loan

    if "endpoint" in over and (behind := [line for line in hidden if line in BESIDE_ENDPOINT]):
        lend([*behind, "queue"], "endpoint")
    if "endpoint" in hidden:
        for line in BESIDE_ENDPOINT:
            if line in over:
                lend(["endpoint"], line)
    for line in spent:
        if line not in budget:
            over[line] = spent[line]
            lend(list(left), line)
    return over


def over_budget(overruns: Mapping[str, float]) -> list[str]:
    return [line for line, ms in overruns.items() if ms > 0.01]
