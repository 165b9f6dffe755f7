"""The `language` setting, and a call in Mandarin."""

import json

import jiwer
import numpy as np
import pytest

from antiphon import events
from antiphon.config import load_settings
from antiphon.engines.asr.chinese import SimplifiedAsr
from antiphon.engines.loader import OwnEngines, open_engines, open_voice
from antiphon.engines.protocols import Transcript
from antiphon.errors import ConfigError
from antiphon.settings import DEFAULT_PROMPT
from benchmarks.asr import as_a_call_cuts_it, normaliser_for
from tests.support.caller import call
from tests.support.fakes import FakeLlm, FakeTts
from tests.support.recordings import recordings
from tests.support.tiny_voice import write_tiny_voice

ANSWER = "请先登录OA系统，填写年假申请单。经理会在2个工作日内审批。" * 8


def settings(*overrides, configs=(), **environ):
    return load_settings(configs, overrides, environ)


def test_one_setting_picks_the_ear_the_voice_the_prompt_and_the_apology():
    chosen = settings("fallback.tts.engine=sherpa", ANTIPHON_LANGUAGE="zh-CN")
    assert (chosen.language, chosen.asr.language, chosen.tts.language) == ("zh", "zh", "zh")
    assert chosen.tts.voice == chosen.fallback.tts.voice == "zh_CN-huayan-medium"
    assert "简体中文" in chosen.llm.system_prompt and "抱歉" in chosen.faults.apology


def test_a_more_particular_setting_wins():
    chosen = settings("language=de", "asr.language=auto", "llm.system_prompt=Kurz.", "tts.language=fr")
    assert (chosen.asr.language, chosen.llm.system_prompt) == ("auto", "Kurz.")
    assert chosen.tts.voice.startswith("fr_")


def test_a_server_keeps_its_own_voice_and_a_rare_language_gets_a_plain_prompt():
    chosen = settings("language=pl", "tts.engine=openai", "tts.base_url=http://127.0.0.1:1/v1")
    assert chosen.tts.voice is None
    assert chosen.llm.system_prompt.startswith(DEFAULT_PROMPT) and "language" in chosen.llm.system_prompt


def test_a_piper_name_tells_its_language():
    assert settings("tts.voice=de_DE-thorsten-medium").tts.language == "de"


@pytest.mark.parametrize("language", ["auto", "Mandarin", ""])
def test_a_language_that_is_no_code_is_refused(language):
    with pytest.raises(ConfigError, match="language should be a code such as"):
        settings(f"language={language}")


async def test_a_voice_that_cannot_speak_the_language_says_so(tmp_path, capsys):
    english = [f"tts.voice={write_tiny_voice(tmp_path / 'voice')}", f"models.dir={tmp_path}"]
    with pytest.raises(ConfigError, match=r"cannot speak 'zh', only en; set tts\.voice"):
        async with open_voice(settings(*english, "language=zh")):
            pass
    async with open_voice(settings(*english, "asr.language=zh")):
        assert "cannot speak 'zh'" in capsys.readouterr().out


async def test_a_voice_with_mandarin_phonemes_reads_mixed_text(tmp_path):
    voice = write_tiny_voice(tmp_path / "voice")
    config = voice.with_suffix(".onnx.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"espeak": {"voice": "cmn"}}))
    chosen = settings(f"tts.voice={voice}", f"models.dir={tmp_path}", "language=zh")
    async with open_voice(chosen) as tts:
        texts = ["年假", "年假怎么申请？", "年假怎么在OA系统申请20天？"]
        lengths = [sum([len(part.samples) async for part in tts.stream(text)]) for text in texts]
    assert 0 < lengths[0] < lengths[1] < lengths[2]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("年假怎麼申請?", "年假怎么申请？"),
        ("請問, 這個 App 要 3.5 元嗎?", "请问，这个 App 要 3.5 元吗？"),
        ("我想 然後...", "我想然后..."),
    ],
)
async def test_transcripts_are_simplified_whichever_way_the_recogniser_wrote_them(written, expected):
    class Scripted:
        async def transcribe(self, audio, prefix=""):
            return Transcript(written, 0.7)

    assert await SimplifiedAsr(Scripted()).transcribe(np.zeros(1)) == Transcript(expected, 0.7)


async def mandarin_call(overlap):
    llm, tts = FakeLlm(list(ANSWER)), FakeTts()
    async with call("language=zh", llm=llm, tts=tts) as caller:
        await caller.say("年假怎么申请？", 1.2)
        await caller.hear_reply_for(1.5)
        await caller.say(overlap, 0.5)
        await caller.settle()
    return caller


@pytest.mark.virtual
async def test_a_mandarin_acknowledgement_lets_the_whole_answer_play():
    caller = await mandarin_call("嗯。")
    assert (caller.outcomes, caller.traces[0]["reply"]) == (["completed"], ANSWER)
    assert caller.seen(events.ReplyResumed) and "中文" in caller.llm.prompts[0][0].text
    assert caller.tts.texts[0] == "请先登录OA系统，"


@pytest.mark.virtual
async def test_a_mandarin_stop_word_silences_the_answer_and_gets_none_of_its_own():
    caller = await mandarin_call("停一下！")
    assert caller.outcomes == ["interrupted", "silenced"]
    assert ANSWER.startswith(caller.traces[0]["reply"]) and len(caller.llm.prompts) == 1


@pytest.mark.models
async def test_recorded_mandarin_comes_out_in_simplified_characters():
    clips, normalise = recordings("mandarin", most=6), normaliser_for("zh")
    async with open_engines(
        settings("language=zh", "turn.model="), OwnEngines(None, FakeLlm(), FakeTts())
    ) as engines:
        heard = [(await engines.asr.transcribe(as_a_call_cuts_it(*clip))).text for clip in clips]
    assert jiwer.cer([normalise(row["text"]) for row, _ in clips], list(map(normalise, heard))) < 0.3
