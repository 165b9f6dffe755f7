"""The results of scenarios, as a table, as JSON and as JUnit XML."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any
from xml.etree import ElementTree

from antiphon.printable import printable
from antiphon_app.evals.running import Run


@dataclass(frozen=True)
class Result:
    name: str
    runs: Sequence[Run]
    needed: float  # the share of them that must pass

    @property
    def pass_rate(self) -> float:
        return sum(run.passed for run in self.runs) / len(self.runs)

    @property
    def passed(self) -> bool:
        return self.pass_rate >= self.needed

    def story(self) -> str:
        """What was said in the first run that failed, if one did."""
        failed = next((run for run in self.runs if not run.passed), Run())
        return "\n".join(map(printable, _lines_of(failed)))


def as_table(results: Sequence[Result]) -> str:
    width = max(len(result.name) for result in results)
    stories = [f"{printable(result.name)}\n{story}\n" for result in results if (story := result.story())]
    rows = [
        f"{'pass' if result.passed else 'FAIL'}  {printable(result.name):{width}}  "
        f"{sum(run.passed for run in result.runs)} of {len(result.runs)} runs  "
        f"{sum(run.seconds for run in result.runs):6.1f} s"
        for result in results
    ]
    return "\n".join(
        [*stories, *rows, f"{sum(result.passed for result in results)} of {len(results)} passed."]
    )


def as_json(results: Sequence[Result]) -> dict[str, Any]:
    scenarios = [
        {
            "name": result.name,
            "passed": result.passed,
            "pass_rate": result.pass_rate,
            "runs": [{"passed": run.passed, **asdict(run)} for run in result.runs],
        }
        for result in results
    ]
    return {"passed": all(result.passed for result in results), "scenarios": scenarios}


def as_junit(results: Sequence[Result]) -> bytes:
    failures = sum(not result.passed for result in results)
    suite = ElementTree.Element(
        "testsuite", name="antiphon eval", tests=str(len(results)), failures=str(failures)
    )
    for result in results:
        seconds = f"{sum(run.seconds for run in result.runs):.2f}"
        case = ElementTree.SubElement(
            suite, "testcase", classname="scenarios", name=printable(result.name), time=seconds
        )
        if not result.passed:
            message = f"{result.pass_rate:.0%} of its runs passed"
            ElementTree.SubElement(case, "failure", message=message).text = result.story()
    written: bytes = ElementTree.tostring(suite, "utf-8", xml_declaration=True)
    return written


def _lines_of(run: Run) -> Iterator[str]:
    for step in run.steps:
        happened = step.happened
        if step.said:
            misheard = (
                f" (heard as: {happened.transcript})" if happened.transcript not in ("", step.said) else ""
            )
            yield f"  Caller: {step.said}{misheard}"
        yield from (f"  Tool: {call.name} {call.arguments}" for call in happened.tool_calls)
        if happened.reply:
            yield f"  Assistant: {happened.reply}"
        yield from (
            f"    ! {f'turn {step.turn}' if step.turn else 'greeting'}: {one}" for one in step.problems
        )
        if step.problems and happened.trace:
            yield f"    ! see: {happened.trace}"
