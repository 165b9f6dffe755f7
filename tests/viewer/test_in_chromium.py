import re

import numpy as np
import pytest

from antiphon.trace.what_if import Scale, SetTo, predict
from antiphon_app.viewer import page as export
from tests.viewer.records import BUDGET, append, bare, recorded, session_records, timed
from tests.viewer.serving import serving
from tests.web.chromium import browsing, expect, until

pytestmark = pytest.mark.browser

MARKUP = """</script><img src=x onerror="document.title='run'"><!--"""


@pytest.fixture(scope="module")
def real():
    return session_records()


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
        await expect(page.locator("#verdict")).to_contain_text("450 ms transcribing: 300 ms over its budget")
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
            drawn, waited = await page.evaluate("""() => {
                const width = (element) => parseFloat(element.style.width);
                const bars = [...document.querySelectorAll("#lanes .critical")];
                const pairs = bars.map((bar) => [bar.closest(".lane").dataset.stage, width(bar)]);
                return [pairs, width(document.querySelector(".waited"))];
            }""")
            for stage, ms in record["stages"].items():
                share = sum(width for name, width in drawn if name == stage) / waited
                assert share * record["first_audio_ms"] == pytest.approx(ms, abs=1.5), stage
            await page.get_by_role("listbox").press("ArrowDown")


async def test_the_sliders_agree_with_the_reports_prediction(real, tmp_path):
    with_tool = real[0] | {"stages": real[0]["stages"] | {"tool": 400}}
    with_tool["first_audio_ms"] += 400
    records = [*real, with_tool, bare(endpoint=300, queue=80, llm=200, chunk=90, tool=70)]
    moves = [
        {"llm": Scale(0.5)},
        {"asr": Scale(0.25)},
        {"tts": Scale(4), "queue": Scale(0.5)},
        {"endpoint": SetTo(50)},
        {"endpoint": SetTo(1000), "network": Scale(2)},
        {
            "endpoint": SetTo(200),
            "asr": Scale(2),
            "llm": Scale(0.25),
            "playout": Scale(2),
            "tool": Scale(0.5),
        },
    ]
    async with browsing(viewport={"width": 1300, "height": 1300}) as page:
        await open_saved(page, newest_first(records), tmp_path)
        waits = [record["first_audio_ms"] for record in records]
        shown = numbers(await page.locator("#percentiles dd").all_inner_texts())
        assert shown == pytest.approx(np.percentile(waits, [50, 95, 99]), abs=1)
        for change in moves:
            for stage, how in change.items():
                position = how.ms if isinstance(how, SetTo) else np.log2(how.factor)
                await page.locator(f"#sliders [name={stage}]").fill(f"{position:g}")
            expected = [sum(predict(record, change).values()) for record in records]
            shown = numbers(await page.locator("#rows .predicted").all_inner_texts())
            assert shown == pytest.approx(expected, abs=1), change
            shown = numbers(await page.locator("#percentiles .predicted").all_inner_texts())
            assert shown == pytest.approx(np.percentile(expected, [50, 95, 99]), abs=1)
            await page.get_by_role("button", name="Reset").click()
        await expect(page.locator(".predicted")).to_have_count(0)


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
            seen += await page.locator("#turn").inner_text()
            assert await page.evaluate("document.documentElement.scrollWidth") <= 360
            await page.keyboard.press("ArrowDown")
        assert seen.count(MARKUP) >= 8
        assert "Nothing was heard: failed." in seen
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


async def plays_in_step(page):
    """The turn's zero lies two seconds into the recording, and its first audio 300 ms later."""
    await expect(page.get_by_role("button", name="Play")).to_be_visible()
    await page.locator("#waterfall").scroll_into_view_if_needed()
    waited = await page.locator(".waited").bounding_box()
    middle = waited["x"] + waited["width"] / 2
    await page.mouse.click(middle, waited["y"] + 5)
    assert await page.evaluate("document.querySelector('audio').currentTime") == pytest.approx(
        2.15, abs=0.005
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
        await plays_in_step(page)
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
        await plays_in_step(page)
        append(tmp_path / "b.jsonl", b"torn\n", timed(2))
        await expect(rows(page)).to_have_count(2)
        await expect(page.locator("#source")).to_have_text("Live · 1 line skipped")
        await expect(page.locator("#identity")).to_contain_text("Turn 1 of")  # the one being listened to

        await page.context.set_offline(True)
        await expect(page.locator("#source")).to_contain_text("Reconnecting")
        append(tmp_path / "b.jsonl", timed(3))
        await page.context.set_offline(False)
        await expect(rows(page)).to_have_count(3)
