"""How the page's files are served, over HTTP and HTTPS."""

import mimetypes
import re
import ssl

import aiohttp
import pytest

from antiphon_app.cli.main import main
from antiphon_app.web.routes import STATIC
from tests.support.server import running_server
from tests.web.chromium import INSECURE_HOST, browsing, expect, type_in


async def test_scripts_keep_their_type_whatever_the_system_says(monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    async with running_server() as server, aiohttp.ClientSession(server.http_url) as http:
        script, page = await http.get("/static/client/antiphon.js"), await http.get("/")
        assert (script.content_type, page.content_type) == ("text/javascript", "text/html")
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert (await http.get("/static/missing.js")).status == 404


def test_every_link_is_relative_so_a_path_prefix_works():
    links = re.findall(r'(?:href|src)="([^"]+)"', (STATIC / "index.html").read_text("utf-8"))
    assert links
    assert all((STATIC.parent / link).is_file() for link in links if link.startswith("static/"))
    assert not any(link.startswith("/") or ":" in link for link in links)


async def test_one_file_may_hold_both_certificate_and_key(pems):
    trust = ssl.create_default_context(cafile=pems / "cert.pem")
    trust.check_hostname = False
    async with (
        running_server(f"server.tls_cert={pems / 'both.pem'}") as server,
        aiohttp.ClientSession() as http,
    ):
        assert (await http.get(f"https://127.0.0.1:{server.port}/healthz", ssl=trust)).status == 200


@pytest.mark.browser
async def test_with_tls_a_page_that_is_not_on_localhost_can_call_or_names_the_setting(pems):
    tls = f"server.tls_cert={pems / 'cert.pem'}", f"server.tls_key={pems / 'key.pem'}"
    async with (
        running_server(*tls) as unaware,
        running_server(*tls, f"server.allowed_hosts={INSECURE_HOST}") as server,
        browsing(ignore_https_errors=True) as page,
    ):
        await page.goto(f"https://{INSECURE_HOST}:{unaware.port}")
        await type_in(page, "What time is it?")
        await expect(page.get_by_role("alert")).to_contain_text("add it to server.allowed_hosts")

        await page.goto(f"https://{INSECURE_HOST}:{server.port}")
        await type_in(page, "What time is it?")
        await expect(page.locator(".assistant .settled")).to_have_text("It is noon.")
        await expect(page.locator("#notice")).to_be_hidden()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--tls-cert missing.pem", "server.tls_cert: cannot read missing.pem"),
        ("--tls-cert cert.pem --tls-key missing.pem", "server.tls_key: cannot read missing.pem"),
        ("--tls-key key.pem", "give --tls-cert too"),
        ("--tls-cert cert.pem", "give the key as --tls-key"),
        ("--tls-cert cert.pem --tls-key other.pem", "give a matching pair"),
        ("--tls-cert key.pem --tls-key cert.pem", "give a matching pair"),
        ("--tls-cert cert.pem --tls-key locked.pem", "locked.pem has a passphrase"),
    ],
)
def test_bad_tls_files_get_one_line(pems, monkeypatch, capsys, flags, words):
    monkeypatch.chdir(pems)
    assert main(["serve", "--port", "0", *flags.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
