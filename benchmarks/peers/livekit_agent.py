"""A LiveKit agent with its local turn model. Its adaptive interruptions need a cloud key, so they are off."""

import asyncio
import time

import realtime
from livekit import agents, rtc
from livekit.agents.voice import io
from livekit.plugins import openai

PACKET = realtime.RATE // 50 * 2  # bytes


class Input(io.AudioInput):
    def __init__(self):
        super().__init__(label="bench")
        self.heard = asyncio.Queue()

    async def __anext__(self):
        pcm = await self.heard.get()
        return rtc.AudioFrame(pcm, realtime.RATE, 1, len(pcm) // 2)


class Output(io.AudioOutput):
    """Plays each reply from a queue, in a task that an interruption cancels."""

    def __init__(self, caller):
        can = io.AudioOutputCapabilities(pause=True)
        super().__init__(label="bench", capabilities=can, sample_rate=realtime.RATE)
        self._caller = caller
        self._packets = self._playing = None
        self._unpaused = asyncio.Event()
        self._unpaused.set()

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if self._packets is None:
            self._packets = asyncio.Queue()
            self._playing = asyncio.create_task(self._play(self._packets))
            await asyncio.sleep(0)
        pcm = bytes(frame.data)
        for at in range(0, len(pcm), PACKET):
            self._packets.put_nowait(pcm[at : at + PACKET])

    def flush(self):
        super().flush()
        if self._packets:
            self._packets.put_nowait(None)
        self._packets = None

    def clear_buffer(self):
        if self._playing:
            self._playing.cancel()
        self._packets = None

    def pause(self):
        self._unpaused.clear()

    def resume(self):
        self._unpaused.set()

    async def _play(self, packets):
        played_s, was_interrupted = 0.0, True
        self.on_playback_started(created_at=time.time())
        try:
            while pcm := await packets.get():
                await self._unpaused.wait()
                await self._caller.play(pcm)
                played_s += len(pcm) / 2 / realtime.RATE
            was_interrupted = False
        finally:
            self.on_playback_finished(playback_position=played_s, interrupted=was_interrupted)
            await self._caller.end_reply(was_interrupted)


async def answer(caller, base_url, instructions):
    server = {"base_url": base_url, "api_key": "unused"}
    turn_model = agents.inference.TurnDetector(version="v1-mini")
    session = agents.AgentSession(
        stt=openai.STT(model="whisper-1", use_realtime=False, **server),
        llm=openai.LLM(model="embedded", **server),
        tts=openai.TTS(model="tts-1", response_format="pcm", **server),
        vad=agents.inference.VAD(model="silero"),
        turn_handling={"turn_detection": turn_model, "interruption": {"mode": "vad"}},
        aec_warmup_duration=None,
    )
    microphone = session.input.audio = Input()
    session.output.audio = Output(caller)
    await session.start(agents.Agent(instructions=instructions))
    async for pcm in caller.microphone(session.interrupt):
        microphone.heard.put_nowait(pcm)
    await session.aclose()


if __name__ == "__main__":
    realtime.run(answer)
