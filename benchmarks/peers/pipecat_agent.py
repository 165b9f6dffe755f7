"""A Pipecat agent with its default turn-taking: Silero, and Smart Turn."""

import asyncio

import realtime
import soxr
from loguru import logger
from numpy import frombuffer
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators import llm_response_universal as aggregators
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

HEARING_RATE = 16_000


class Output(BaseOutputTransport):
    def __init__(self, caller):
        super().__init__(TransportParams(audio_out_enabled=True, audio_out_sample_rate=realtime.RATE))
        self._caller = caller

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        await self._caller.play(frame.audio)
        return True

    async def push_frame(self, frame, *direction):
        if isinstance(frame, frames.InterruptionFrame | frames.BotStoppedSpeakingFrame):
            await self._caller.end_reply(isinstance(frame, frames.InterruptionFrame))
        await super().push_frame(frame, *direction)


async def answer(caller, base_url, instructions):
    def service(kind, **settings):
        return kind(base_url=base_url, api_key="unused", settings=kind.Settings(**settings))

    listening = aggregators.LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
    turns = aggregators.LLMContextAggregatorPair(LLMContext(), user_params=listening)
    stages = [
        service(OpenAISTTService),
        turns.user(),
        service(OpenAILLMService, system_instruction=instructions),
        service(OpenAITTSService),
        Output(caller),
        turns.assistant(),
    ]
    worker, runner = (
        PipelineWorker(Pipeline(stages), idle_timeout_secs=None),
        WorkerRunner(handle_sigint=False),
    )
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    resampler = soxr.ResampleStream(realtime.RATE, HEARING_RATE, 1, "int16", "QQ")
    async for pcm in caller.microphone(lambda: worker.queue_frame(frames.InterruptionFrame())):
        heard = resampler.resample_chunk(frombuffer(pcm, "int16")).tobytes()
        await worker.queue_frame(frames.InputAudioRawFrame(heard, HEARING_RATE, 1))
    await worker.cancel()
    await running


if __name__ == "__main__":
    logger.disable("pipecat")
    realtime.run(answer)
