import aiohttp
from yarl import URL

from tests.viewer.records import append, bare, line, recorded, timed
from tests.viewer.serving import serving

KEY = {"Authorization": "Bearer sesame"}


async def fetch(url, body=None, headers=None):
    method, address = "GET" if body is None else "POST", URL(url, encoded=True)
    async with aiohttp.request(method, address, data=body, headers=headers) as response:
        await response.read()
        return response


async def test_the_page_is_public_and_everything_in_it_needs_the_key(tmp_path):
    append(tmp_path / "a.jsonl", recorded(bare(), tmp_path))
    guarded = {"turns": b"{}", "advice": line(bare()), "rows": b"{}", "summary": b"[]"}
    guarded |= {"call": line({"call": "call_a", "files": ["a.jsonl"]}), "recordings/call_a.wav": None}
    async with serving(tmp_path, "server.api_key=sesame") as url:
        page = await fetch(url)
        assert "call_a" not in await page.text()
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        for path, body in guarded.items():
            for wrong in (None, {"Authorization": "Bearer x"}, {"Cookie": "antiphon_recordings=x"}):
                refused = await fetch(f"{url}/{path}", body, wrong)
                assert (refused.status, list(refused.cookies)) == (401, [])
            assert (await fetch(f"{url}/{path}", body, KEY)).status == 200

        cookie = {"Cookie": (await fetch(f"{url}/turns", b"{}", KEY)).headers["Set-Cookie"].split(";")[0]}
        assert "sesame" not in cookie["Cookie"]
        statuses = [(await fetch(f"{url}/{path}", body, cookie)).status for path, body in guarded.items()]
        assert statuses == [401] * 5 + [200]


async def test_recordings_come_in_ranges_and_only_from_their_folder(tmp_path):
    recorded(bare(), tmp_path)
    (tmp_path / "private.wav").write_bytes(b"private")
    (tmp_path / "recordings" / "link.wav").symlink_to(tmp_path / "private.wav")
    async with serving(tmp_path) as url:
        part = await fetch(f"{url}/recordings/call_a.wav", headers={"Range": "bytes=8-11"})
        assert (part.status, await part.text()) == (206, "WAVE")
        for name in (
            "../private.wav",
            "..%2Fprivate.wav",
            "..%5Cprivate.wav",
            "link.wav",
            "%00.wav",
            "no.wav",
        ):
            assert (await fetch(f"{url}/recordings/{name}")).status == 404


async def test_the_cursor_of_one_answer_gets_only_newer_turns_from_the_next(tmp_path):
    append(tmp_path / "a.jsonl", *map(timed, range(50)))
    async with serving(tmp_path, "budget.asr_ms=99") as url:
        first = await (await fetch(f"{url}/turns", b"{}")).json()
        append(tmp_path / "a.jsonl", timed(50))
        second = await (await fetch(f"{url}/turns", line(first["cursor"]))).json()
    assert (len(first["records"]), first["budget"]["asr"], second["records"]) == (50, 99, [timed(50)])


async def test_bad_requests_are_refused(tmp_path):
    async with serving(tmp_path) as url:
        for cursor in (b"", b"[]", b'{"a.jsonl": -1}', b'{"a.jsonl": "x"}', b'{"\xff": 1}'):
            assert (await fetch(f"{url}/turns", cursor)).status == 400
        assert (await fetch(f"{url}/advice", line(bare() | {"version": 2}))).status == 400
        assert await (await fetch(f"{url}/advice", b"nonsense")).json() == {"sentence": ""}
