"""The key, and other sites' pages."""

import re

import pytest
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from antiphon.config import load_settings
from antiphon.errors import ConfigError
from antiphon_app.cli.main import main
from antiphon_app.server import app, running
from antiphon_app.server.auth.sites import foreign_site
from tests.server.clients import bearer, fetch, refusal_of
from tests.support.server import running_server

REBOUND = {"Host": "rebound.example.com:8765"}
TRACES = [("POST", "/traces/turns"), ("POST", "/traces/advice"), ("GET", "/traces/recordings/call_a.wav")]


def settings_of(*overrides):
    return load_settings(overrides=overrides, environ={})


async def test_every_route_needs_the_key_but_those_marked_public_and_so_does_a_new_one(monkeypatch):
    web_routes = app.web_routes()
    monkeypatch.setattr(app, "web_routes", lambda: [*web_routes, Route("/new", PlainTextResponse("new"))])
    async with running_server("server.api_key=sesame") as server:
        let_in = set()
        for route in app.create_app(server.admission).routes:
            path = re.sub(r"\{.*}", "x", route.path).replace("/static", "/static/icon.svg")
            for method in ("GET", "POST"):
                for wrong in (None, bearer("sesam"), bearer("")):
                    if (await fetch(f"{server.http_url}{path}?key=sesame", wrong, method)).status not in (
                        401,
                        405,
                    ):
                        let_in.add(path)
                assert (await fetch(server.http_url + path, bearer("sesame"), method)).status != 401
        for path in ("/v1/realtime", "/v1/speak"):
            assert await refusal_of(f"ws://127.0.0.1:{server.port}{path}") == (401, "invalid_api_key")
    signed = {f"/v1/{carrier}/{route}" for carrier in ("twilio", "telnyx") for route in ("voice", "media/x")}
    assert let_in == {"/", "/static/icon.svg", "/healthz", "/readyz", "/traces", *signed}


async def test_another_sites_page_can_neither_call_a_local_server_nor_read_its_traces(capsys):
    other = {"Origin": "https://other.example.com"}
    async with running_server() as server:
        assert await refusal_of(server.url, other) == (403, "origin_not_allowed")
        assert await refusal_of(server.url, {"Origin": server.http_url}) is None
        assert await refusal_of(server.url) is None
        for method, path in [*TRACES, ("GET", "/metrics"), ("GET", "/traces")]:
            # As a browser would: a page's own GET has no Origin.
            rebound = REBOUND | ({"Origin": f"http://{REBOUND['Host']}"} if method == "POST" else {})
            for headers, setting in ((other, "allowed_origins"), (rebound, "allowed_hosts")):
                refused = await fetch(server.http_url + path, headers, method)
                assert refused.status == 403
                assert f"server.{setting}" in (await refused.json())["error"]["message"]
        for probe in ("/healthz", "/readyz"):
            assert (await fetch(server.http_url + probe, REBOUND | other)).status == 200
        assert server.admission.refusals["origin_not_allowed"] == 1
    assert capsys.readouterr().out.count("Pages from https://other.example.com") == 1


async def test_an_allowed_page_may_read_the_api_but_not_the_traces():
    page = {"Origin": "https://shop.example.com"}
    async with running_server("server.allowed_origins=https://shop.example.com") as server:
        assert await refusal_of(server.url, page) is None
        api = await fetch(f"{server.http_url}/v1/realtime", page)
        traces = await fetch(f"{server.http_url}/traces/turns", page, "POST", data="{}")
    assert "Access-Control-Allow-Origin" in api.headers
    assert "Access-Control-Allow-Origin" not in traces.headers


@pytest.mark.parametrize(
    ("origin", "host", "setting", "reason"),
    [
        ("http://localhost:9000", "localhost:9000", "", None),  # through an SSH tunnel
        ("http://[::1]:8765", "[::1]:8765", "", None),
        ("https://192.168.1.20:8765", "192.168.1.20:8765", "", None),
        ("https://study:8765", "STUDY:8765", "", None),
        ("https://study.local:8443", "study.local", "", None),
        (None, "voice.example.com", "", None),
        ("https://voice.example.com", "voice.example.com", "", "host"),
        ("https://voice.example.com", "voice.example.com", "api_key=sesame", None),
        ("https://voice.example.com", "voice.example.com", "allowed_hosts=*.Example.com", None),
        (
            "https://voice.example.com",
            "voice.example.com",
            "api_key=sesame allowed_hosts=example.com",
            "host",
        ),
        ("https://badexample.com", "badexample.com", "allowed_hosts=*.example.com", "host"),
        ("http://127.0.0.1.example.com", "127.0.0.1.example.com", "", "host"),
        ("http://localhost.example.com", "localhost.example.com", "", "host"),
        ("https://voice.example.com", "127.0.0.1:8765", "api_key=sesame", "origin"),  # a proxy changed Host
        ("http://localhost:3000", "localhost:8765", "", "origin"),
        ("http://localhost:3000", "localhost:8765", "allowed_origins=http://localhost:*", None),
        ("https://a.example", "localhost", "allowed_origins=https://b.example,HTTPS://A.example:443/", None),
        ("http://a.example", "localhost", "allowed_origins=https://a.example", "origin"),
        ("https://a.example.org", "localhost", "allowed_origins=https://a.example", "origin"),
        ("null", "localhost", "", "origin"),
        ("", "", "", "origin"),
        ("null", "localhost", "allowed_origins=*", None),
    ],
)
def test_which_pages_may_call(origin, host, setting, reason):
    headers = [(b"host", host.encode()), *([] if origin is None else [(b"origin", origin.encode())])]
    settings = settings_of(*(f"server.{each}" for each in setting.split()))
    refusal = foreign_site(HTTPConnection({"type": "websocket", "headers": headers}), settings.server)
    assert (refusal and refusal.reason) == (reason and f"{reason}_not_allowed")


@pytest.mark.parametrize(
    "setting",
    [
        "allowed_origins=example.com",
        "allowed_origins=https://example.com/app",
        "allowed_hosts=example.com:80",
    ],
)
def test_an_entry_that_could_never_match_is_refused(setting):
    with pytest.raises(ConfigError, match=rf"server\.{setting.partition('=')[0]} should list .* such as"):
        settings_of(f"server.{setting}")


@pytest.mark.parametrize(
    ("flags", "listens"),
    [
        (["--host=0.0.0.0"], False),
        (["--host=::"], False),
        (["--set=server.host="], False),
        (["--host=0.0.0.0", "--set=server.api_key= "], False),
        (["--host=0.0.0.0", "--set=server.api_key=sesame"], True),
        (["--host=0.0.0.0", "--allow-no-key"], True),
        (["--host=0.0.0.0", "--set=server.allow_no_key=true"], True),
        (["--host=localhost"], True),
        (["--host=::1"], True),
    ],
)
def test_listening_beyond_loopback_takes_a_key_or_a_flag(monkeypatch, capsys, flags, listens):
    def listen(_):
        raise ConfigError("it would listen")

    monkeypatch.setattr(running, "listen", listen)
    assert main(["serve", *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert ("it would listen" if listens else "--allow-no-key") in line


def test_a_key_from_a_file_loses_its_line_break():
    assert settings_of("server.api_key=sesame\n").server.api_key.get_secret_value() == "sesame"
