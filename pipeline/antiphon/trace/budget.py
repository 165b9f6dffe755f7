"""How long each stage may keep the caller waiting."""

from collections.abc import Mapping

from antiphon.settings import BudgetSettings

# The first token and the first speakable text trade against each other, so they share a line.
LINE_OF_STAGE = {"llm": "first_text", "chunk": "first_text"}


def budget_lines(settings: BudgetSettings) -> dict[str, float]:
    return {name.removesuffix("_ms"): limit for name, limit in settings.model_dump().items()}


def spent_by_line(stages: Mapping[str, float]) -> dict[str, float]:
    spent: dict[str, float] = {}
    for stage, ms in stages.items():
        line = LINE_OF_STAGE.get(stage, stage)
        spent[line] = spent.get(line, 0) + ms
    return spent


def over_budget(stages: Mapping[str, float], budget: Mapping[str, float]) -> list[str]:
    return [line for line, ms in spent_by_line(stages).items() if line in budget and ms > budget[line]]
