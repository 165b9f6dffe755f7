import asyncio
import json
import re
import tomllib

import numpy as np
import pytest
from yarl import URL

from antiphon_app.viewer import page as export
from antiphon_app.viewer import routes
from tests.report.records import eventful_call, save, traces
from tests.viewer.records import BUDGET, append, bare, recorded, session_records, timed
from tests.viewer.serving import serving
from tests.web.chromium import browsing, expect, until

pytestmark = pytest.mark.browser

MARKUP = """</script><img src=x onerror="document.title='run'"><!--"""


@pytest.fixture(scope="module")
def real():
    return [*session_records(), *eventful_call()]


async def open_saved(page, records, folder):
    export.write_page(records, folder / "traces.html", folder, BUDGET)
    await page.goto((folder / "traces.html").as_uri())


def newest_first(records):
    return [record | {"time": timed(-number)["time"]} for number, record in enumerate(records)]


def numbers(texts):
    return [int(re.sub(r"\D", "", text)) for text in texts]


def rows(page):
    return page.get_by_role("listbox").get_by_role("option")


async def test_a_saved_turn_shows_why_it_was_slow_without_the_network(real, tmp_path):
    async with browsing() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        await open_saved(page, real[:1], tmp_path)
        await expect(page.locator("#verdict")).to_contain_text(
            re.compile(r"450 ms transcribing: \d+ ms over budget")
        )
        await expect(page.locator("#advice")).to_contain_text("Fix asr first")
        await expect(page.locator("#words")).to_contain_text(real[0]["endpoint"]["why"])
        await expect(page.locator("#moments .estimated")).to_have_text("first audio (estimated)")
        lanes = await page.locator(".lane .name").all_inner_texts()
        assert {"User speaks", "Partials", "ASR", "LLM", "Chunk", "TTS", "Reply plays"} <= set(lanes)
        for mark in (".discarded", ".token", ".overrun"):
            await expect(page.locator(f"#lanes {mark}").first).to_be_attached()
        assert [url for url in requests if not url.startswith(("file:", "data:"))] == []

        await open_saved(page, newest_first(real), tmp_path)
        for record in real:
            await expect(page.locator("#identity")).to_contain_text(
                f"Turn {record['turn']} of {record['call_id']}"
            )
            drawn, waited = await page.evaluate("""() => {
                const width = (element) => parseFloat(element.style.width);
                const bars = [...document.querySelectorAll("#lanes .critical")];
                const pairs = bars.map((bar) => [bar.closest(".lane").dataset.stage, width(bar)]);
                return [pairs, width(document.querySelector(".waited") ?? document.body)];
            }""")
            for stage, ms in record["stages"].items():
                share = sum(width for name, width in drawn if name == stage) / waited
                assert share * record["first_audio_ms"] == pytest.approx(ms, abs=1.5), stage
            await page.get_by_role("listbox").press("ArrowDown")


@pytest.mark.parametrize("is_live", [False, True])
async def test_the_page_and_the_command_agree_on_real_calls(real, tmp_path, capsys, monkeypatch, is_live):
    monkeypatch.setattr(routes, "ROWS_WITH_STEPS", 3)
    monkeypatch.setattr(routes, "ADVISED_TURNS", 3)
    path = save(tmp_path / "a.jsonl", [*real, bare(endpoint=300, queue=80, llm=200, chunk=90, tool=70)])
    moves = [
        {"llm": 4},
        {"asr": 0.25},
        {"tts": 4, "queue": 0.5},
        {"endpoint": 200},
        {"endpoint": 1000, "network": 2},
        {"endpoint": 200, "asr": 2, "llm": 0.25, "playout": 2, "tool": 0.5},
    ]

    def command(*options):
        return json.loads(traces(capsys, path, "--json", *options)[1])

    def points(figures):
        return pytest.approx([figures[point] for point in ("p50", "p95", "p99")], abs=1)

    async with serving(tmp_path) as url, browsing() as page:
        report = command("--html", tmp_path / "a.html")
        await page.goto(url if is_live else (tmp_path / "a.html").as_uri())
        await expect(page.locator("#advice")).to_contain_text(report["fix_first"]["sentence"])
        assert numbers(await page.locator("#percentiles dd").all_inner_texts()) == points(
            report["first_audio_ms"]
        )
        for line in ("endpoint", "asr", "first_text", "tool", "tts"):
            cells = page.locator(f"#spreads [data-stage={line}] td")
            assert numbers((await cells.all_inner_texts())[1:4]) == points(report["stages"][line])
            assert ("over" in (await cells.nth(2).get_attribute("class") or "")) == (
                line in report["over_budget"]
            )
        for move in moves:
            for stage, amount in move.items():
                await page.locator(f"#sliders [name={stage}]").fill(
                    f"{amount if stage == 'endpoint' else np.log2(amount):g}"
                )
            change = ",".join(
                f"{stage}={n}ms" if stage == "endpoint" else f"{stage}={1 / n}x" for stage, n in move.items()
            )
            await expect(page.locator("#percentiles .predicted")).to_have_count(3)
            shown = numbers(await page.locator("#percentiles .predicted").all_inner_texts())
            assert shown == points(command("--what-if", change)["after"]["first_audio_ms"]), change
            await page.get_by_role("button", name="Reset").click()
        await expect(page.locator(".predicted")).to_have_count(0)
        await page.get_by_label("Outcome").select_option("completed")
        if is_live:
            await expect(page.locator("#advice")).to_contain_text(
                command("--outcome=completed")["fix_first"]["sentence"]
            )


async def test_a_call_is_found_linked_to_and_saved(tmp_path):
    async with serving(tmp_path) as url, browsing(viewport={"width": 360, "height": 640}) as page:
        turns = await asyncio.to_thread(eventful_call, tmp_path)
        append(tmp_path / "a.jsonl", timed(1) | {"time": "2100-01-01T00:00:00+00:00"})
        await page.goto(url)
        await page.get_by_label("Calls", exact=True).first.check()
        await expect(rows(page).first).to_contain_text(
            re.compile("8 turns · 1 failure · 1 cut-in.*dead air.*loopback")
        )
        await rows(page).first.click()
        await expect(page.locator("#call-verdict")).to_be_in_viewport()
        await expect(page.locator("#call-verdict")).to_contain_text("It ended because the caller hung up.")
        kinds = await page.locator(".call-lane a").evaluate_all(
            "(marks) => marks.map((mark) => mark.dataset.kind)"
        )
        assert {"speech", "playback", "tool", "dead_air", "cut_in", "interrupted", "failed", "typed"} <= set(
            kinds
        )
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360

        await page.get_by_role("link", name="Turn 3", exact=True).press("Enter")
        await expect(page.locator("#verdict")).to_contain_text("3,000 ms waiting for the tool book")
        await page.locator("#sliders [name=tool]").fill("-1")
        await page.get_by_role("searchbox").fill("loopback")
        await rows(page).last.click()
        await page.reload()
        await expect(page.locator("#identity")).to_contain_text("Turn 1 of")
        await expect(page.locator("#moments")).to_contain_text("greeting is due")
        await expect(page.get_by_role("searchbox")).to_have_value("loopback")
        await expect(page.locator("#sliders .moved")).to_contain_text("2× faster")
        await page.get_by_role("searchbox").fill("failed")
        await expect(page.locator("#verdict")).to_have_text("Only the apology was heard.")

        saved = {}
        for form in ("page", "scenario"):
            async with page.expect_download() as download:
                await page.get_by_role("button", name=f"Save as a {form}").click()
            saved[form] = (await (await download.value).path()).read_text()
    assert tomllib.loads(saved["scenario"])["turns"] == [{"speak": turns[6]["transcript"], "calls": "none"}]
    assert "it broke" in saved["page"] and "comedy" not in saved["page"]


async def test_a_server_that_hangs_is_said_to_be_stale_and_a_new_budget_is_taken_up(tmp_path):
    append(tmp_path / "a.jsonl", timed(1, llm=700) | {"source": "request"})
    async with browsing() as page:
        async with serving(tmp_path) as url:
            await page.goto(url)
            await expect(page.locator("#verdict")).to_contain_text("450 ms over budget")
            append(tmp_path / "a.jsonl", timed(2, endpoint=640) | {"endpoint": {"wait_ms": 640}})
            await expect(page.locator("#sliders [name=endpoint]")).to_have_value("640")
            await rows(page).last.hover()
            await page.mouse.down()
            append(tmp_path / "a.jsonl", timed(3))
            await expect(rows(page)).to_have_count(3)
            await page.mouse.up()
            await expect(page.locator("#identity")).to_contain_text("Turn 1 of")
            await page.route("**/traces/rows", lambda route: None)
            await expect(page.locator("#source")).to_contain_text("Stale since")
        async with serving(tmp_path, f"server.port={URL(url).port}", "budget.first_text_ms=800"):
            await page.unroute_all()
            await expect(page.locator("#verdict")).to_contain_text("within budget")


async def test_odd_records_are_shown_as_text_and_fit_a_phone(real, tmp_path):
    fields = ("call_id", "outcome", "transcript", "reply", "error", "source")
    marked = bare(1, **{MARKUP: 900, "constructor": 5, "__proto__": 5}) | dict.fromkeys(fields, MARKUP)
    marked |= {name: {MARKUP: MARKUP, "why": MARKUP} for name in ("metrics", "setup", "endpoint")}
    marked["ignored"] = [MARKUP, ""]
    marked["spans"] = [{"name": MARKUP, "start_ms": 0, "end_ms": 5, "notes": {MARKUP: MARKUP}}]
    optional = real[0].keys() - bare().keys()
    wrong = [
        bare(n) | dict.fromkeys(optional, odd) for n, odd in enumerate([None, 7, "x", [None, {}], {}], 2)
    ]
    silent = bare(9) | {"outcome": "failed", "first_audio_ms": None, "stages": {}}
    records = [marked, *wrong, silent, bare(10, asr=0), real[0]]
    async with browsing(viewport={"width": 360, "height": 740}, color_scheme="dark") as page:
        await open_saved(page, [], tmp_path)
        await expect(page.locator("#empty")).to_contain_text("antiphon traces --html", use_inner_text=True)
        await open_saved(page, records, tmp_path)
        await page.get_by_label("Slowest").check()
        await page.locator("#sliders [name=asr]").fill("-1")
        await page.get_by_role("listbox").press("Home")
        seen = ""
        for _ in records:
            seen += await page.locator("#detail").inner_text()
            assert await page.evaluate("document.documentElement.scrollWidth") <= 360
            await page.keyboard.press("ArrowDown")
        await page.get_by_label("Calls", exact=True).first.check()
        for _ in range(3):
            seen += await page.locator("#detail").inner_text()
            await page.get_by_role("listbox").press("ArrowDown")
        assert seen.count(MARKUP) >= 8
        assert "Nothing was heard." in seen
        assert not re.search(r"NaN|undefined|\[object", seen + await page.locator("main").inner_text())
        assert (await page.locator("img").count(), await page.title()) == (0, "Antiphon traces")


async def test_ten_thousand_turns_are_filtered_and_walked_by_keyboard(tmp_path):
    records = [timed(turn, asr=100 + turn % 7) for turn in range(10_050)]
    records[5000] = timed(5000, asr=90, tts=999) | {"transcript": "Where is Oslo?", "outcome": "interrupted"}
    async with browsing() as page:
        await open_saved(page, records, tmp_path)
        await expect(page.locator("#source")).to_contain_text("the newest 10,000 turns")
        assert await rows(page).count() < 50
        await page.get_by_role("listbox").press("End")
        await page.keyboard.press("ArrowUp")
        await expect(page.locator("#identity")).to_contain_text("Turn 51 of")
        await expect(page.locator("#rows [aria-selected=true]")).to_be_attached()

        await page.get_by_role("searchbox").fill("oslo WHERE")
        await expect(rows(page)).to_contain_text(["Where is Oslo?"])
        await page.get_by_label("Outcome").select_option("completed")
        await page.get_by_role("button", name="Clear the filters").click()
        await expect(page.locator("#tally")).to_contain_text("10,000 turns")
        await page.get_by_label("Budget", exact=True).select_option("tts")
        await expect(rows(page)).to_have_count(1)
        await expect(page.locator("#identity")).to_contain_text("Turn 5000 of")


async def plays_in_step(page, zero_s):
    """The turn's first audio comes 300 ms after its zero."""
    await expect(page.get_by_role("button", name="Play")).to_be_visible()
    await page.locator("#waterfall").scroll_into_view_if_needed()
    waited = await page.locator(".waited").bounding_box()
    middle = waited["x"] + waited["width"] / 2
    await page.mouse.click(middle, waited["y"] + 5)
    assert await page.evaluate("document.querySelector('audio').currentTime") == pytest.approx(
        zero_s + 0.15, abs=0.005
    )
    playhead = page.get_by_role("slider", name="Position")
    assert (await playhead.bounding_box())["x"] == pytest.approx(middle, abs=4)
    await playhead.press("Home")
    await playhead.press("Space")
    await until(page, "document.getElementById('playhead').ariaValueNow > 300")
    await until(page, "document.querySelector('audio').paused")
    assert not await page.evaluate("document.querySelector('audio').ended"), "it stops with the turn"


async def test_a_saved_recording_plays_in_step(tmp_path):
    lost = timed(1) | {"recording": {"file": "recordings/lost.wav", "zero_ms": 0}}
    async with browsing() as page:
        await open_saved(page, [lost, recorded(timed(2), tmp_path, seconds=30)], tmp_path)
        await plays_in_step(page, 0.3)
        await rows(page).last.click()
        await expect(page.locator("#no-sound")).to_contain_text("missing, or beyond this file's 50 MB")
        await expect(page.get_by_role("button", name="Play")).to_be_hidden()


async def test_the_live_page_takes_the_key_and_follows_a_call_under_a_prefix(tmp_path):
    key = "sésame/100%"
    async with serving(tmp_path, f"server.api_key={key}", prefix="/voice") as url, browsing() as page:
        await page.goto(url)
        await page.get_by_label("API key").fill("wrong")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_be_visible()
        await page.get_by_label("API key").fill(key)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("heading", name="No turns yet.")).to_be_visible()

        append(tmp_path / "a.jsonl", recorded(timed(1, asr=300), tmp_path, seconds=30))
        await expect(page.locator("#advice")).to_contain_text("Fix asr first")
        await plays_in_step(page, 2)
        append(tmp_path / "b.jsonl", b"torn\n", timed(2))
        await expect(rows(page)).to_have_count(2)
        await expect(page.locator("#source")).to_have_text("Live · 1 line skipped")
        await expect(page.locator("#identity")).to_contain_text("Turn 1 of")  # the one being listened to

        await page.context.set_offline(True)
        await expect(page.locator("#source")).to_contain_text("Reconnecting")
        append(tmp_path / "b.jsonl", timed(3))
        await page.context.set_offline(False)
        await expect(rows(page)).to_have_count(3)
