"""Every Python sample in the README and the docs runs as it stands, after the earlier ones on its page."""

import asyncio
import os
import re
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress

import pytest

from antiphon import Assistant
from antiphon_app.terminal.dialling import call_url
from antiphon_app.terminal.typed import hold_typed_call
from tests.server.clients import free_port
from tests.support.server import running_server
from tests.test_docs import PAGES, ROOT


def samples_in(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if samples_in(page)], ids=lambda page: page.name)
async def test_the_samples_run(page, tmp_path, monkeypatch):
    """Where a sample would serve for ever, its assistant answers one question instead."""
    monkeypatch.chdir(tmp_path)
    answers, names = [], {}
    monkeypatch.setattr(Assistant, "serve", lambda self: answers.append(self.ask("Hello.", aloud=True)))
    async with running_server() as server:
        for setting in ("asr", "llm", "tts"):
            monkeypatch.setenv(f"ANTIPHON_{setting.upper()}__ENGINE", "openai")
            monkeypatch.setenv(f"ANTIPHON_{setting.upper()}__BASE_URL", server.engines.base_url)
        monkeypatch.setenv("ANTIPHON_TURN__MODEL", "")
        for sample in samples_in(page):
            await asyncio.to_thread(exec, sample.replace(":8765", f":{server.port}"), names)
    assert len(answers) == "".join(samples_in(page)).count(".serve()")
    assert all(answer.reply and len(answer.audio) for answer in answers)


def is_ready(port):
    with suppress(OSError):
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").status == 200


@pytest.mark.models
def test_the_readmes_sample_serves_a_call_with_its_tool_on_the_default_models(tmp_path, capsys):
    (sample,) = samples_in(ROOT / "README.md")
    port = free_port()
    given = os.environ | {"ANTIPHON_SERVER__PORT": str(port), "ANTIPHON_TURN__MODEL": ""}
    with subprocess.Popen([sys.executable, "-c", sample], cwd=tmp_path, env=given) as program:
        try:
            while program.poll() is None and not is_ready(port):
                time.sleep(0.5)
            hold_typed_call(call_url(f"127.0.0.1:{port}"), None, ["Where is parcel 4821?"])
        finally:
            program.terminate()
    assert "out for delivery" in capsys.readouterr().out.lower()


def test_a_wrong_setting_ends_a_program_with_its_line_and_the_message():
    program = "from antiphon import Assistant\nAssistant(settings={'tts.sped': 2})"
    lines = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True
    ).stderr.splitlines()
    assert len(lines) <= 4 and "line 2" in lines[0] and "did you mean 'tts.speed'" in lines[-1]
