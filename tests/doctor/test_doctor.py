import asyncio
import re
import socket
from dataclasses import replace

import huggingface_hub
import pytest

from antiphon.config import load_settings
from antiphon.engines.llm.embedded.fetch import fetch_llm
from antiphon.engines.runtime import onnx_session
from antiphon.engines.runtime.store import ModelStore
from antiphon.settings import Settings
from antiphon_app.cli import doctor
from antiphon_app.cli.main import build_parser
from antiphon_app.doctor import audio, gpu
from antiphon_app.terminal.errors import DeviceError
from tests.support.engine_server import chat, engine_server, refusal
from tests.support.server import remote_settings, running_server
from tests.terminal.fakes import FakeLibrary


@pytest.fixture
def examine(capsys, monkeypatch, tmp_path):
    """Runs the command; returns its status, and its lines by subject."""
    monkeypatch.setattr(audio, "load_library", lambda _: FakeLibrary())
    monkeypatch.setattr(audio, "PATIENCE_S", 0.5)
    for name in ("hf_hub_download", "list_repo_files"):
        monkeypatch.setattr(huggingface_hub, name, lambda *_: pytest.fail("the hub was asked"))

    async def run(*overrides, flags=()):
        own = ["server.port=0", f"traces.dir={tmp_path}/traces", f"models.dir={tmp_path}/models"]
        settings = load_settings(overrides=[*own, *overrides], environ={})
        capsys.readouterr()
        status = await asyncio.to_thread(doctor.run, build_parser().parse_args(["doctor", *flags]), settings)
        lines = capsys.readouterr().out.splitlines()
        return status, {re.match(r"fallback\S+ \w+|.{0,13}", line[6:])[0].strip(): line for line in lines}

    return run


def failures(lines):
    return [subject for subject, line in lines.items() if line.startswith("FAIL")]


async def test_a_healthy_setup_passes_and_each_server_is_asked_on_its_own_route(examine, tmp_path):
    async with engine_server() as engines:
        status, lines = await examine(*remote_settings(engines.base_url))
    assert status == 0
    assert [request.route for request in engines.requests] == ["transcription", "chat", "speech"]
    assert {"PortAudio", "microphone", "loudspeaker", "traces", "port", "GPU"} < lines.keys()
    assert not list(tmp_path.iterdir())


async def test_every_failure_is_listed_with_its_fix_and_no_key_is_shown(examine, tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        async with engine_server() as engines:
            engines.chat = refusal(401, "sesame is wrong \x1b[2J")
            broken = (
                "llm.api_key=sesame",
                f"traces.dir={tmp_path}/file/x",
                f"server.port={taken.getsockname()[1]}",
            )
            status, lines = await examine(*remote_settings(engines.base_url), *broken, flags=["--output=tv"])
    fixes = {
        "loudspeaker": "--list-devices",
        "llm server": "llm.api_key",
        "traces": "traces.dir",
        "port": "--port",
    }
    assert status == 1 and failures(lines) == list(fixes)
    assert all(fix in lines[subject] for subject, fix in fixes.items())
    assert "sesame" not in lines["llm server"] and "\x1b" not in lines["llm server"]


async def test_missing_models_are_reported_and_not_fetched(examine, tmp_path):
    status, lines = await examine(flags=["--no-audio"])
    assert status == 1 and failures(lines) == ["asr model", "llm model", "tts model"]
    assert "antiphon models pull" in lines["asr model"] and lines["turn model"].startswith("note")
    assert "microphone" not in lines and not list(tmp_path.iterdir())


async def test_a_cached_model_passes_until_a_file_of_it_is_damaged(examine, tmp_path):
    (tmp_path / "source/cpu").mkdir(parents=True)
    (tmp_path / "source/cpu/genai_config.json").write_text("{}")
    setting = f"llm.model={tmp_path}/source"
    folder = fetch_llm(load_settings(overrides=[setting], environ={}).llm, ModelStore(tmp_path / "models"))
    assert (await examine(setting))[1]["llm model"].startswith("ok")
    (folder / "genai_config.json").unlink()
    assert "genai_config.json is missing or damaged" in (await examine(setting))[1]["llm model"]


async def test_a_running_antiphon_may_hold_the_port_and_can_be_checked_by_url(examine):
    async with running_server("server.api_key=sesame") as server:
        _, lines = await examine(*remote_settings(server.engines.base_url), f"server.port={server.port}")
        assert "already serving" in lines["port"] and not failures(lines)
        assert "needs a key" in (await examine(flags=["--url", server.url]))[1]["server"]
        status, lines = await examine("server.api_key=sesame", flags=["--url", server.url])
    assert status == 0 and "asr model" not in lines


def test_a_denied_microphone_and_a_refusing_loudspeaker_both_fail(monkeypatch):
    library = FakeLibrary(noise=0)
    library.play = lambda device, channels, render: FakeLibrary().play(
        replace(device, rate=1), channels, render
    )
    monkeypatch.setattr(audio, "load_library", lambda _: library)
    monkeypatch.setattr(audio, "PATIENCE_S", 0.5)
    _, microphone, loudspeaker = audio.check_audio(None, None, None)
    assert "gives only silence" in microphone.detail and "cannot open the loudspeaker" in loudspeaker.detail


def test_without_portaudio_no_device_is_tried(monkeypatch):
    def missing(_):
        raise DeviceError("the PortAudio library is missing")

    monkeypatch.setattr(audio, "load_library", missing)
    assert [(f.verdict, f.subject) for f in audio.check_audio(None, None, None)] == [("FAIL", "PortAudio")]


async def test_fallbacks_are_checked_under_their_own_names(examine):
    async with engine_server() as engines:
        engines.chat = [chat("Hi"), refusal(401, "who?")]
        fallbacks = ["fallback.tts.engine=sherpa", "fallback.llm.engine=openai"]
        _, lines = await examine(
            *remote_settings(engines.base_url), *fallbacks, f"fallback.llm.base_url={engines.base_url}"
        )
    assert failures(lines) == ["fallback.tts model", "fallback.llm server"]
    assert "set fallback.llm.api_key" in lines["fallback.llm server"]


@pytest.mark.parametrize(
    ("cards", "device", "obstacle", "verdicts", "text"),
    [
        ([], "auto", None, ["note"], "need none"),
        ([], "cuda", None, ["FAIL"], "set tts.device to cpu"),
        (["RTX"], "cpu", None, ["note"], "RTX is unused"),
        (["RTX"], "cuda", None, ["ok", "ok"], "libraries load"),
        (["RTX"], "auto", "no cuDNN", ["ok", "note"], "on the CPU: no cuDNN"),
        (["RTX"], "cuda", "no cuDNN", ["ok", "FAIL"], "no cuDNN"),
    ],
)
def test_the_gpu_fails_only_where_it_is_insisted_on(monkeypatch, cards, device, obstacle, verdicts, text):
    monkeypatch.setattr(gpu, "gpu_names", lambda: cards)
    monkeypatch.setattr(onnx_session, "cuda_obstacle", lambda: obstacle)
    findings = list(gpu.check_gpu(Settings(tts={"engine": "kokoro", "device": device})))
    assert [finding.verdict for finding in findings] == verdicts and text in findings[-1].detail
