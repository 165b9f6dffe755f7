import asyncio
import json
import re
import subprocess
from pathlib import Path

import aiohttp
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from antiphon.errors import EngineError
from antiphon_app.exports.prometheus import Scrape, TurnMetrics
from tests.report.records import eventful_call, record, spoken_turn
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts
from tests.support.programs import needed
from tests.support.server import running_server
from tests.support.voices import loudness_model

KEY = {"Authorization": "Bearer sesame"}


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def scrape(*records):
    metrics = TurnMetrics()
    for each in records:
        metrics.observe(each)
    return Scrape(metrics, 0, 4, {"server_busy": 1}, {"idle_limit": 1}).as_text().decode()


async def test_metrics_need_the_key_and_count_calls_and_turns():
    async with (
        running_server("server.api_key=sesame", speech_probability=loudness_model) as server,
        aiohttp.ClientSession(server.http_url) as http,
        asyncio.timeout(20),
    ):
        assert (await http.get("/metrics")).status == 401
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await http.ws_connect("/v1/realtime")
        async with http.ws_connect("/v1/realtime", headers=KEY) as socket:
            item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}
            await socket.send_json({"type": "conversation.item.create", "item": item})
            await socket.send_json({"type": "response.create"})
            seen = {}
            while not seen.get(("antiphon_turns_total", "completed")):
                await asyncio.sleep(0.1)
                seen = samples(await (await http.get("/metrics", headers=KEY)).text())
    assert seen["antiphon_active_calls",] == seen["antiphon_first_audio_seconds_count",] == 1
    assert seen["antiphon_calls_refused_total", "invalid_api_key"] == 1


@pytest.mark.virtual
async def test_histograms_hold_the_turns_stages_in_seconds():
    turn = await spoken_turn(words="tell me about the")
    seen = samples(scrape(turn))
    assert seen["antiphon_first_audio_seconds_sum",] == pytest.approx(turn["first_audio_ms"] / 1000)
    assert seen["antiphon_stage_wait_seconds_sum", "tts"] == 0
    assert seen["antiphon_stage_duration_seconds_sum", "tts"] == pytest.approx(0.18)
    assert seen["antiphon_over_budget_total", "endpoint"] == 1


@pytest.mark.virtual
@pytest.mark.parametrize("engine", ["asr", "llm", "tts"])
async def test_an_error_is_counted_against_its_engine(engine):
    failure = EngineError("it broke")
    broken = {"asr": FakeAsr(), "llm": FakeLlm([failure]), "tts": FakeTts()}[engine]
    broken.failure = failure
    seen = samples(scrape(await spoken_turn(**{engine: broken})))
    assert {key[1] for key, n in seen.items() if key[0] == "antiphon_errors_total" and n} == {engine}


def test_a_live_record_may_hold_numpy_floats():
    assert samples(scrape(record(llm=np.float64(250))))["antiphon_first_audio_seconds_sum",] == 0.25


def test_labels_are_bounded():
    def odd(n):
        return record(n, f"outcome{n}", f"call{n}", {"error": f"error{n}"}, **{f"stage{n}": 5})

    assert samples(scrape(*map(odd, range(50)))).keys() == samples(scrape(odd(0))).keys()


@pytest.mark.parametrize("ready", [True, False])
def test_promtool_finds_nothing_wrong(ready):
    promtool = needed("promtool")
    text = (
        scrape(record(llm=300), record(outcome="failed")) if ready else Scrape(None, 0, 4).as_text().decode()
    )
    checked = subprocess.run(
        [promtool, "check", "metrics"], input=text, capture_output=True, text=True, timeout=30
    )
    assert (checked.returncode, checked.stderr) == (0, "")


def test_a_greeting_is_a_turn_but_not_a_wait():
    found = samples(scrape(record(tts=3, fields={"source": "greeting"}), record(2, llm=700)))
    assert (found["antiphon_turns_total", "completed"], found["antiphon_first_audio_seconds_count",]) == (
        2,
        1,
    )


def test_a_whole_call_is_counted_as_the_report_counts_it():
    found = samples(scrape(*eventful_call()))
    assert (found["antiphon_cut_ins_total",], found["antiphon_interrupted_before_heard_total",]) == (1, 0)
    assert (found["antiphon_dead_air_seconds_count",], found["antiphon_over_budget_total", "tool"]) == (1, 1)


def test_the_dashboard_asks_only_for_series_and_labels_that_exist(tmp_path):
    metrics = TurnMetrics()
    for each in eventful_call():
        metrics.observe(each)
    metrics.observe_call({"transport": "sip", "reason": "hung_up", "loss": 0.02, "jitter_ms": 4})
    labels = {
        s.name: set(s.labels)
        for family in Scrape(metrics, 0, 4, {"server_busy": 1}).collect()
        for s in family.samples
    }
    panels = json.loads((Path(__file__).parents[2] / "configs/deploy/grafana.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel["targets"]]
    for target in targets:
        first, *others = re.findall(r"antiphon_\w+", target["expr"])
        used = re.findall(r"by \((.*?)\)", target["expr"]) + re.findall(r"{(\w+)[=}]", str(target))
        assert set(re.findall(r"\w+", " ".join(used))) <= labels[first] and set(others) <= labels.keys()
    rules = [
        {"record": "query", "expr": target["expr"].replace("$__rate_interval", "5m")} for target in targets
    ]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    subprocess.run([needed("promtool"), "check", "rules", "--lint=none", tmp_path / "rules.json"], check=True)
