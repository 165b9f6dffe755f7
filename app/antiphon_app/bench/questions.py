"""What the caller says when it is given no recordings."""

from contextlib import AsyncExitStack

import numpy as np

from antiphon.audio.pcm import CALL_RATE
from antiphon.engines.loader import open_engine
from antiphon.engines.runtime.opening import Resources
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore
from antiphon.errors import ConfigError
from antiphon.settings import Settings
from antiphon_app.bench.clips import Clip, Row, make_clip
from antiphon_app.simulate.asking import synthesise

MARGIN = CALL_RATE // 5

QUESTIONS = {
    "en": (
        "Which planet is the largest?",
        "How do I boil an egg?",
        "Tell me something about whales.",
        "What is the capital of Japan?",
        "Why is the sky blue?",
        "Suggest a name for a black cat.",
        "How far away is the moon?",
        "What should I pack for a weekend in the mountains?",
        "Who painted the Mona Lisa?",
        "Explain what a rainbow is.",
        "Can you recommend a good book?",
        "Where do penguins live?",
        "I need an idea for dinner tonight.",
        "What language do they speak in Brazil?",
        "How often should I water a cactus?",
        "Give me a tip for sleeping better.",
        "Which is the longest river in Africa?",
        "What makes bread rise?",
        "Help me plan a birthday party.",
        "When do leaves change their color?",
    ),
    "zh": (
        "年假怎么申请？",
        "哪颗行星最大？",
        "鸡蛋要煮多久？",
        "给我讲讲熊猫。",
        "日本的首都是哪里？",
        "天空为什么是蓝色的？",
        "请推荐一本好书。",
        "月亮离我们有多远？",
        "今天晚饭吃什么好？",
        "怎样才能睡得更好？",
    ),
}


async def synthesise_clips(settings: Settings, most: int | None = None) -> list[Clip]:
    """Questions in the settings' own language and voice."""
    language = "en" if settings.asr.language == "auto" else settings.asr.language
    if language not in QUESTIONS:
        raise ConfigError(f"there are no built-in questions in '{language}'; name a folder of recordings")
    async with AsyncExitStack() as stack:
        resources = Resources(ModelStore(settings.models.dir), Scheduler(), stack)
        stack.callback(resources.scheduler.close)
        voice = (await open_engine(settings.tts, resources)).engine
        return [
            make_clip(Row(f"question {number}", text), np.pad(await synthesise(voice, text), MARGIN))
            for number, text in enumerate(QUESTIONS[language][:most], 1)
        ]
