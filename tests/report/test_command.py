import copy
import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from antiphon_app.cli import traces as command
from antiphon_app.report import summary
from tests.report.records import record, save, spoken_turn, traces


@pytest.fixture
def run(tmp_path):
    """A hundred turns whose first token takes 1 to 100 ms, times four, and three that were never heard."""
    heard = [record(n, endpoint=200, llm=4 * n, chunk=20) for n in range(1, 101)]
    heard[0]["metrics"] = {"underruns": 2}
    failed = record(103, "failed", "call_other", {"error": "the voice is away"})
    return save(tmp_path / "run.jsonl", [*heard, record(101, "interrupted"), record(102, "empty"), failed])


def test_json_has_percentiles_beside_what_they_cost(capsys, run):
    status, out, _ = traces(capsys, run, "--json")
    report = json.loads(out)
    assert status == 0
    assert (report["turns"], report["heard"], report["calls"]) == (103, 100, 2)
    assert (report["interrupted_before_heard"], report["turns_with_underruns"]) == (1, 1)
    assert [report["stages"]["llm"][point] for point in ("p50", "p95", "p99")] == [202, 380.2, 396]
    assert report["first_audio_ms"]["p50"] == 422
    assert report["stages"]["first_text"]["turns_over"] == 43
    assert report["over_budget"] == ["first_text"]
    assert [turn["turn"] for turn in report["slowest"]] == [100, 99, 98, 97, 96]
    assert report["fix_first"]["stage"] == "first_text"


def test_piped_it_is_plain_and_still_marks_overruns(capsys, run):
    _, out, _ = traces(capsys, "--set", f"traces.dir={run.parent}")
    assert "\x1b" not in out
    [row] = [line.split() for line in out.splitlines() if line.startswith("first_text")]
    assert row[1:5] == ["250", "222", "400!", "416!"]
    assert "Fix first_text first" in out
    assert "the voice is away" in out


def test_a_stage_that_most_turns_lack_has_a_median_of_nothing(capsys, tmp_path):
    path = save(tmp_path / "a.jsonl", [record(llm=10), record(llm=10), record(llm=10, tool=900)])
    tool = json.loads(traces(capsys, path, "--json")[1])["stages"]["tool"]
    assert (tool["p50"], tool["took"]["p50"], tool["budget_ms"]) == (0, 900, None)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 1),
        (["--percentile", "50"], 0),
        (["--set", "budget.first_text_ms=410"], 0),
        (["--outcome", "failed"], 1),
    ],
)
def test_check_fails_over_budget_and_when_nothing_was_heard(capsys, run, options, status):
    assert traces(capsys, "--check", run, *options)[0] == status


@pytest.mark.parametrize(
    ("options", "turns"),
    [
        (["--call", "oth"], 1),
        (["--outcome", "empty", "--outcome", "failed"], 2),
        (["--slower-than", "600"], 5),
        (["--over-budget"], 43),
    ],
)
def test_filters(capsys, run, options, turns):
    assert json.loads(traces(capsys, run, "--json", *options)[1])["turns"] == turns


def test_filters_by_time_and_model(capsys, tmp_path):
    def aged(hours, model):
        time = (datetime.now(UTC) - timedelta(hours=hours)).isoformat()
        return record(hours, llm=1, fields={"time": time, "setup": {"llm": {"model": model}}})

    path = save(
        tmp_path / "a.jsonl", [aged(1, "Qwen3"), aged(3, "SmolLM2"), aged(99, "Qwen3"), record(llm=1)]
    )

    def chosen(*options):
        return [turn["turn"] for turn in json.loads(traces(capsys, path, "--json", *options)[1])["slowest"]]

    assert chosen("--since", "2d", "--until", "2h") == [3]
    assert chosen("--since", "2001-01-01", "--model", "qwen") == [1, 99]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--since", "teatime"], "--since 'teatime'"),
        (["--what-if", "llm=fast"], "llm=2x"),
        (["--what-if", "llm=0x"], "llm=2x"),
        (["--what-if", "lmm=2x"], "they have endpoint"),
        (["--turn", "abc-999"], "no turn"),
        (["--call", "nobody"], "none of 103 turns"),
        (["--compare", "nowhere.jsonl"], "nowhere.jsonl"),
        (["--chrome", "no/such/folder.json"], "cannot write"),
        (["--follow", "--check"], "leave out"),
    ],
)
def test_a_mistake_gets_one_line(capsys, run, options, named):
    status, _, complaint = traces(capsys, run, *options)
    assert (status, complaint.count("\n")) == (1, 1)
    assert named in complaint


def test_an_empty_folder_says_how_to_get_traces(capsys, tmp_path):
    assert "antiphon ask" in traces(capsys, tmp_path)[2]


def test_a_json_array_is_refused_with_the_form_that_is_wanted(capsys, tmp_path):
    assert "one JSON record on each line" in traces(capsys, save(tmp_path / "a.json", [[record()]]))[2]


def test_an_export_never_replaces_the_traces(capsys, run):
    before = run.read_bytes()
    assert traces(capsys, run.parent, "--chrome", run)[0] == 1
    assert run.read_bytes() == before


def test_a_file_of_something_else_does_not_flood_the_terminal(capsys, run):
    run.write_text(run.read_text() + "junk\n" * 500)
    status, out, complaints = traces(capsys, run, "--json")
    assert (status, json.loads(out)["skipped_lines"], complaints.count("\n")) == (0, 500, 11)


def test_comparing_tells_a_change_from_noise_and_names_the_settings(capsys, tmp_path):
    def make(name, ms, seed):
        vary, setup = random.Random(seed).gauss, {"setup": {"llm": {"model": name}}}
        return save(tmp_path / name, [record(n, llm=vary(ms, 50), fields=setup) for n in range(40)])

    before = make("big", 600, 1)
    out = traces(capsys, make("small", 400, 2), "--compare", before)[1]
    assert "ms sooner  (more than chance)" in out
    assert "llm.model: big -> small" in out
    assert "within the noise" in traces(capsys, make("same", 600, 3), "--compare", before)[1]


def test_what_if_says_when_it_uses_a_sample(capsys, run, monkeypatch):
    assert "422 -> 211 ms" in traces(capsys, run, "--what-if", "llm=2x", "--what-if", "endpoint=0.1s")[1]
    monkeypatch.setattr(summary, "SAMPLE_SIZE", 30)
    assert "a sample of 30 turns" in traces(capsys, run, "--what-if", "llm=2x")[1]


def test_html_holds_only_the_chosen_turns(capsys, run, tmp_path, monkeypatch):
    pages = []
    monkeypatch.setattr(
        "antiphon_app.viewer.page.write_page", lambda r, *rest: pages.append((list(r), *rest))
    )
    traces(capsys, run, "--html", tmp_path / "page.html", "--outcome", "empty")
    [(records, target, folder, budget)] = pages
    assert (records, target.name, folder, budget["asr"]) == (
        [record(102, "empty")],
        "page.html",
        tmp_path,
        150,
    )


def test_following_shows_new_turns_until_it_is_stopped(capsys, run, monkeypatch):
    writes = [[record(7, tts=999), record(8, tts=1)]]

    def sleep(_):
        if not writes:
            raise KeyboardInterrupt
        save(run.parent / "next.jsonl", writes.pop())

    monkeypatch.setattr(command.time, "sleep", sleep)
    status, out, _ = traces(capsys, run.parent, "--follow", "--over-budget")
    assert (status, out.split()[1:]) == (130, ["call_abc123-7", "999", "ms", "completed", "tts!"])


@pytest.mark.virtual
async def test_a_waterfall_shows_overlapped_work_on_one_axis(capsys, tmp_path):
    turn = await spoken_turn(words="tell me about the")
    path = save(tmp_path / "a.jsonl", [turn, record(9, llm=1)])
    out = traces(capsys, path, "--turn", "slowest")[1]
    bars = {line.split()[0]: (line.index("█"), line.rindex("█")) for line in out.splitlines() if "█" in line}
    assert bars["endpoint"][0] < bars["llm"][0] < bars["tts"][0] < bars["endpoint"][1] < bars["playback"][1]
    assert "trailing word" in out
    assert json.loads(traces(capsys, path, "--turn", f"{turn['call_id'][:9]}-1", "--json")[1]) == turn


@pytest.mark.parametrize("view", [[], ["--turn", "last"], ["--what-if", "llm=2x"]])
def test_text_from_a_trace_is_never_markup_or_an_escape(capsys, tmp_path, monkeypatch, view):
    text = "[/b]:cat:\x1b]0;x\x07\u202e"
    fields = dict.fromkeys(["transcript", "reply", "error"], text) | {"metrics": {text: text}}
    fields["ignored"] = [text]
    path = save(tmp_path / "a.jsonl", [record(1, text, text, fields, **{"llm": 1, text: 900})])
    monkeypatch.setenv("FORCE_COLOR", "1")
    out = traces(capsys, path, *view)[1]
    assert "[/b]:cat:" in out
    assert not any(mark in out for mark in ("\x1b]", "\x07", "\u202e"))


def test_a_turn_shows_the_sounds_that_did_not_interrupt_it(capsys, tmp_path):
    path = save(tmp_path / "a.jsonl", [record(1) | {"ignored": ["Okay.", ""]}])
    assert "Okay. / (no words)" in traces(capsys, path, "--turn", "last")[1]


@pytest.mark.virtual
async def test_every_view_copes_with_fields_that_are_missing_or_wrong(capsys, tmp_path):
    whole, chance = await spoken_turn(), random.Random(0)
    whole["setup"]["llm"] = {"model": "x"}

    def spoil(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            if chance.random() < 0.12:
                value[key] = copy.copy(chance.choice([None, "x", [], {}, [1], True, -5, 0, 1e300]))
            elif isinstance(value[key], dict | list):
                spoil(value[key])
        return value

    required = {key: whole[key] for key in ("version", "call_id", "outcome", "first_audio_ms")}
    spoilt = [spoil(copy.deepcopy(whole)) | required | {"turn": n} for n in range(200)]
    spoilt = [each for each in spoilt if isinstance(each["stages"], dict)]
    path = save(tmp_path / "a.jsonl", spoilt)
    assert json.loads(traces(capsys, path, "--json")[1])["turns"] == len(spoilt)
    views = [["--what-if", "llm=2x,queue=1ms,endpoint=9ms,network=5ms"], ["--compare", path]]
    views += [["--chrome", tmp_path / "c.json", "--since", "1d"], ["--model", "x"]]
    for view in [*views, *(["--turn", each["turn"]] for each in spoilt[:25])]:
        assert traces(capsys, path, *view)[0] == 0
