"""A whole call in Mandarin on real weights, with the default LLM in place of the profile's larger one."""

import re

import pytest
from opencc import OpenCC

from antiphon.audio.pcm import CALL_RATE, to_wav
from antiphon.engines.protocols import Speech
from antiphon.settings import DEFAULT_ASR, DEFAULT_LLM
from antiphon_app.api.assistant import Assistant
from tests.support.kokoro_voices import kokoro_voice
from tests.support.speaking import spoken, transcriber, voice_of

pytestmark = pytest.mark.models


async def test_a_spoken_question_gets_a_spoken_answer_that_whisper_understands(scheduler, tmp_path):
    voice = kokoro_voice("zf_xiaoxiao")
    async with voice_of(scheduler, engine="kokoro", voice=voice) as tts:
        question = await spoken(tts, "年假怎么申请？")
    (tmp_path / "question.wav").write_bytes(to_wav(question.samples, question.rate))
    settings = {"asr.model": DEFAULT_ASR, "llm.model": DEFAULT_LLM, "llm.max_tokens": 24, "tts.voice": voice}
    settings |= {"turn.model": "", "traces.dir": tmp_path, "faults.tts_deadline_s": 30, "speech.cache_mb": 0}
    settings["llm.temperature"] = 0
    instructions = "你是公司的语音助手。年假在员工网站上申请，由经理批准。请用一句简短的中文回答。"
    answer = await Assistant("mandarin", instructions=instructions, settings=settings).ask_async(
        tmp_path / "question.wav"
    )
    assert "申请" in answer.transcript and "申请" in answer.reply
    heard = await (await transcriber(scheduler, language="zh"))(Speech(answer.audio, CALL_RATE))
    said = set(re.findall(r"\w", answer.reply))
    assert len(said & set(OpenCC("t2s").convert(heard))) >= 0.7 * len(said), (heard, answer.reply)
