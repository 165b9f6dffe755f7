"""A shop's page calls two gateways that stand behind HAProxy, with TLS and a path prefix."""

import re
from pathlib import Path

import pytest
from aiohttp import test_utils, web

from tests.server.clients import bearer, eventually, fetch
from tests.server.proxy import haproxy
from tests.support.engine_server import speech, tone
from tests.support.server import running_server
from tests.web.chromium import INSECURE_HOST, browsing, expect, hear, type_in

pytestmark = pytest.mark.browser

DOCS = (Path(__file__).parents[2] / "docs" / "browser.md").read_text("utf-8")
PAGE = re.search(r"```html\n(.*?)```", DOCS, re.DOTALL)[1].replace(
    "call.start()",
    re.search(r"```js\n(.*?);\n```", DOCS, re.DOTALL)[1].replace("{ ", "{ microphone: false, ", 1),
)


async def test_a_page_with_a_client_secret_calls_from_a_second_origin_and_outlives_a_drain(pems):
    minted = []

    async def shop(_):
        return web.Response(text=PAGE.replace("http://127.0.0.1:8765", public), content_type="text/html")

    async def secret(_):
        route, terms = "/voice/v1/realtime/client_secrets", {"session": {"instructions": "Sell pelicans."}}
        answer = await fetch(
            f"https://{proxy.address}{route}", bearer("sesame"), "POST", json=terms, ssl=False
        )
        minted.append(await answer.json())
        return web.json_response({"value": minted[-1]["value"]})

    def gateway():
        return running_server("server.api_key=sesame", f"server.allowed_origins={ours.make_url('')}")

    site = web.Application()
    site.add_routes([web.get("/", shop), web.post("/secret", secret)])
    front = {"TLS_PEM": str(pems / "both.pem"), "PATH_PREFIX": "/voice"}
    async with (
        test_utils.TestServer(site) as ours,
        test_utils.TestServer(site) as theirs,
        gateway() as one,
        gateway() as two,
        haproxy(f"127.0.0.1:{one.port}", f"127.0.0.1:{two.port}", **front) as proxy,
        browsing(ignore_https_errors=True) as page,
    ):
        public = f"https://{proxy.address.replace('127.0.0.1', INSECURE_HOST)}/voice"
        one.engines.speech = two.engines.speech = speech(tone(1.5, 440))
        await page.goto(str(theirs.make_url("/")))
        await page.get_by_role("button").click()
        await expect(page.locator("output")).to_contain_text("add that to server.allowed_origins")

        await page.goto(str(ours.make_url("/")))
        await page.get_by_role("button").click()
        await hear(page, 440)
        leaving, staying = (one, two) if one.admission.calls else (two, one)
        leaving.admission.close_within(14)
        await eventually(lambda: staying.admission.calls)
        await expect(page.locator("output")).to_have_text(re.compile("It is noon."))
        assert leaving.engines.requests_to("chat")[0].body["messages"][0]["content"] == "Sell pelicans."
        assert len(minted) >= 3  # the last for the other gateway
        assert not any(each["value"] in proxy.log for each in minted)

        await page.goto(public)  # the server's own page needs no listing
        await type_in(page, "What time is it?")
        await page.get_by_label("API key").fill("sesame")
        await page.keyboard.press("Enter")
        await expect(page.locator(".assistant .settled")).to_have_text("It is noon.")
        assert (await fetch(f"https://{proxy.address}/voice/metrics", ssl=False)).status == 404
