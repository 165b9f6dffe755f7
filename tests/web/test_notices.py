"""When a call cannot be made, the page says what happened and what to do."""

import pytest

from tests.support.engine_server import STALL, chat
from tests.support.server import running_server
from tests.web.chromium import INSECURE_HOST, browsing, expect, type_in

pytestmark = pytest.mark.browser

KEY = "a/key+with=(odd) signs%41é"


async def call(page, url):
    await page.goto(url)
    await page.get_by_role("button", name="Call", exact=True).click()


async def test_a_denied_microphone_is_explained_and_typing_goes_on():
    async with running_server() as server, browsing(allowed=False) as page:
        await call(page, server.http_url)
        await expect(page.get_by_role("alert")).to_contain_text("Allow the microphone")
        await type_in(page, "What time is it?")
        await expect(page.locator(".assistant .settled")).to_have_text("It is noon.")


async def test_an_insecure_origin_or_a_missing_media_api_gets_the_rule_and_the_commands():
    async with running_server() as server, browsing() as page:
        notice, tunnel = page.locator("#notice"), f"ssh -L {server.port}:localhost:{server.port}"
        await call(page, f"http://{INSECURE_HOST}:{server.port}")
        for words in ("only on HTTPS pages and on localhost", f"{tunnel} {INSECURE_HOST}", "--tls-cert"):
            await expect(notice).to_contain_text(words, use_inner_text=True)

        await page.add_init_script("delete Navigator.prototype.mediaDevices")
        await call(page, server.http_url)
        await expect(page.locator("#state")).to_have_text("Connected")
        await expect(notice).to_contain_text(tunnel, use_inner_text=True)


async def test_a_wrong_key_a_busy_server_and_a_starting_one_are_told_apart():
    async with running_server(f"server.api_key={KEY}") as server, browsing() as page:
        alert, admission = page.get_by_role("alert"), server.admission

        async def enter(key):
            await page.get_by_label("API key").fill(key)
            await page.keyboard.press("Enter")

        await call(page, server.http_url)
        await expect(alert).to_contain_text("This server needs a key")
        await enter("wrong")
        await expect(alert).to_contain_text("That key was refused")
        admission.calls = admission.max_calls
        await enter(KEY)
        await expect(alert).to_contain_text("The server is busy")
        assert await page.evaluate("tracks.every((track) => track.readyState === 'ended')")

        assistant, admission.runtime, admission.calls = admission.runtime, None, 0
        await page.get_by_role("button", name="Try again").click()
        await expect(alert).to_contain_text("The server is starting")
        admission.runtime = assistant
        await expect(page.locator("#announcer")).to_have_text("Connected")
        await expect(page.locator("#notice")).to_be_hidden()


async def test_a_call_that_a_limit_ended_is_not_dialled_again():
    async with running_server("server.max_idle_s=0.5") as server, browsing() as page:
        await page.goto(server.http_url)
        await type_in(page, "What time is it?")
        await expect(page.get_by_role("alert")).to_contain_text("nobody had spoken")
        await expect(page.get_by_role("button", name="Call", exact=True)).to_be_visible()
        assert server.admission.limits_reached["idle_limit"] == 1


async def test_a_server_that_stays_down_ends_the_call_and_keeps_the_conversation():
    async with browsing() as page:
        await page.clock.install()
        async with running_server() as server:
            await page.goto(server.http_url)
            await type_in(page, "What time is it?")
            await expect(page.locator(".assistant .settled")).to_have_text("It is noon.")
        for _ in range(1000):
            await page.clock.fast_forward(2000)
            if await page.locator("#notice").is_visible():
                break
        await expect(page.get_by_role("alert")).to_contain_text("The connection was lost")
        await page.get_by_role("button", name="Try again").click()
        await expect(page.get_by_role("alert")).to_contain_text("The server is not answering")
        await expect(page.get_by_role("log")).to_contain_text("It is noon.")


async def test_a_page_that_is_not_secure_can_still_be_typed_into():
    async with running_server(f"server.allowed_hosts={INSECURE_HOST}") as server, browsing() as page:
        await page.goto(f"http://{INSECURE_HOST}:{server.port}")
        await expect(page.locator("#tls-command")).to_contain_text("server.api_key")
        await type_in(page, "What time is it?")
        await expect(page.locator(".assistant .settled")).to_have_text("It is noon.")


async def test_a_second_enter_or_click_does_not_undo_the_first():
    async with running_server("server.api_key=sesame") as server, browsing() as page:
        await page.goto(server.http_url)
        await type_in(page, "What time is it?")
        await page.get_by_label("API key").fill("wrong")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("That key was refused")
        await page.keyboard.type("sesame\n\n")  # over the refused key, which is selected
        await expect(page.locator(".assistant .settled")).to_have_text("It is noon.")
        await expect(page.get_by_role("button", name="Turn the microphone on")).to_be_visible()
        await page.get_by_role("button", name="Hang up").dblclick()
        await expect(page.locator("#state")).to_have_text("Ready")
        await expect(page.get_by_role("log")).to_contain_text("It is noon.")


async def test_a_question_outlives_a_restart_and_a_full_server_is_called_busy():
    async with browsing() as page:
        async with running_server() as first:
            first.engines.chat = chat(STALL)
            await page.goto(first.http_url)
            await type_in(page, "What time is it?")
            await expect(page.locator("#state")).to_have_text("Thinking")
            await page.context.set_offline(True)
        await expect(page.locator("#hint")).to_contain_text("Nobody can hear you")
        async with running_server(f"server.port={first.port}") as second:
            second.admission.calls = second.admission.max_calls
            await page.context.set_offline(False)
            await expect(page.get_by_role("alert")).to_contain_text("The server is busy")
            second.admission.calls = 0
            await expect(page.locator(".assistant .settled").last).to_have_text("It is noon.")
            await expect(page.locator("#notice")).to_be_hidden()


@pytest.mark.parametrize(("width", "height"), [(390, 450), (320, 568)])
async def test_a_small_screen_keeps_room_for_the_conversation_beside_a_notice(width, height):
    async with (
        running_server() as server,
        browsing(allowed=False, viewport={"width": width, "height": height}) as page,
    ):
        await call(page, server.http_url)
        await type_in(page, "What time is it?")
        await expect(page.locator(".assistant .settled")).to_have_text("It is noon.")
        await expect(page.locator("#notice")).to_be_visible()
        assert await page.evaluate("document.documentElement.scrollWidth") <= width
        assert (await page.get_by_role("log").bounding_box())["height"] > 150
