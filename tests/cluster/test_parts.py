"""The parts of the cluster that need no Ray running."""

import httpx2
import pytest

from antiphon.audio.pcm import LISTEN_RATE, to_wav
from antiphon.engines.protocols import Transcript
from antiphon.engines.runtime.job import current_job
from antiphon.errors import ConfigError, EngineError
from antiphon.settings import AsrSettings
from antiphon_app.cli.main import main
from antiphon_app.cluster.scale import ReplicaScale
from antiphon_app.server import transcription_route
from tests.support.voices import hum

WAV = to_wav(hum(1, -20, 48_000), 48_000)


async def measure(audio):
    return Transcript(f"{len(audio) / LISTEN_RATE:.1f} s for {current_job().request_id}")


async def post(transcribe=measure, **request):
    route = transcription_route.OpenAiTranscription(transcribe, AsrSettings())
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(route), headers={"X-Request-Id": "c-1"}
    ) as client:
        return await client.post("http://127.0.0.1/v1/audio/transcriptions", **request)


async def test_an_upload_at_any_rate_is_transcribed_under_its_request_id():
    assert (await post(files={"file": WAV}, data={"language": "en"})).json() == {"text": "1.0 s for c-1"}
    assert (await post(files={"file": WAV}, data={"response_format": "text"})).text == "1.0 s for c-1"


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"json": {"file": "a.wav"}}, "multipart/form-data"),
        ({"content": b""}, "multipart/form-data"),
        ({"files": {"audio": WAV}}, "`file`"),
        ({"files": {"file": b"not audio"}}, "is not audio"),
        ({"files": {"file": WAV}, "data": {"language": "de"}}, "asr.language"),
        ({"files": {"file": WAV}, "data": {"response_format": "srt"}}, "json, text or"),
    ],
)
async def test_a_bad_request_is_told_what_to_change(request_, words):
    response = await post(**request_)
    assert response.status_code == 400 and words in response.json()["error"]["message"]


async def test_an_upload_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(transcription_route, "LONGEST_UPLOAD", len(WAV) // 2)
    assert (await post(files={"file": WAV})).status_code == 413


async def test_an_engines_failure_is_one_that_a_gateway_retries():
    async def fail(_):
        raise EngineError("out of memory")

    assert (await post(fail, files={"file": WAV})).status_code == 502


@pytest.mark.parametrize(("device", "gpus"), [("cuda", 0.5), ("cpu", 0), ("auto", 0)])
def test_a_replica_asks_for_a_gpu_only_when_the_settings_say_cuda(device, gpus):
    assert ReplicaScale.of(gpus="0.5", cpus="2").options(device)["ray_actor_options"] == {
        "num_cpus": 2,
        "num_gpus": gpus,
    }


def test_an_unknown_argument_lists_the_known_ones():
    with pytest.raises(ConfigError, match=r"replicas is not an option.*min_replicas"):
        ReplicaScale.of(replicas=2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--host 0.0.0.0", "server.api_key"),
        ("--min-replicas 3 --max-replicas 2", "at least min_replicas"),
        ("--cpus 0", "greater than 0"),
        (
            " ".join(
                f"--set {s}.engine=openai --set {s}.base_url=http://127.0.0.1/v1" for s in ("asr", "tts")
            ),
            "nothing",
        ),
    ],
)
def test_a_mistake_is_one_line_before_ray_starts(options, words, capsys):
    assert main(["cluster", *options.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
