"""Chromium under Playwright, with a recording for a microphone and an ear on its loudspeaker."""

import asyncio
import shutil
from contextlib import asynccontextmanager

import numpy as np
from playwright import async_api

from antiphon.audio.pcm import silence, to_wav
from antiphon.engines.runtime.scheduler import Scheduler
from tests.support.programs import missing
from tests.support.real_models import steady_voice

PATIENCE_S = 30
INSECURE_HOST = "antiphon.test"  # loopback, by a name that the browser does not trust
NAMES = ("chromium", "chromium-browser", "google-chrome")

# Taps whatever reaches the loudspeaker, and keeps every microphone track.
SPY = """
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (target) {
  if (target instanceof AudioDestinationNode) {
    window.ear = new AnalyserNode(this.context, { smoothingTimeConstant: 0 });
    connect.call(this, window.ear);
  }
  return connect.call(this, target);
};
window.pitch = () => {
  if (window.ear?.context.state !== "running") return 0;
  const bins = new Float32Array(ear.frequencyBinCount);
  ear.getFloatFrequencyData(bins);
  const peak = Math.max(...bins);
  return peak > -50 ? (bins.indexOf(peak) * ear.context.sampleRate) / ear.fftSize : 0;
};
window.tracks = [];
const listen = AudioContext.prototype.createMediaStreamSource;
AudioContext.prototype.createMediaStreamSource = function (stream) {
  tracks.push(...stream.getTracks());
  return listen.call(this, stream);
};
"""

expect = async_api.expect
expect.set_options(timeout=PATIENCE_S * 1000)


def launch_options(*flags):
    path = next(filter(None, map(shutil.which, NAMES)), None) or missing("chromium is not on PATH")
    only_loopback = f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return {"executable_path": path, "args": ["--disable-gpu", "--disable-quic", only_loopback, *flags]}


@asynccontextmanager
async def browsing(microphone=None, allowed=True, **context_options):
    """A page that must raise no error. `microphone` is a WAV file, which plays in a loop."""
    flags = ["--use-fake-device-for-media-stream"]
    flags += ["--use-fake-ui-for-media-stream" if allowed else "--use-fake-ui-for-media-stream=deny"]
    flags += [f"--use-file-for-fake-audio-capture={microphone}"] if microphone else []
    options, errors = launch_options(*flags), []
    async with (
        async_api.async_playwright() as playwright,
        await playwright.chromium.launch(**options) as browser,
    ):
        page = await browser.new_page(**context_options)
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        await page.add_init_script(SPY)
        yield page
    assert not errors


async def until(page, expression):
    """Playwright's own wait needs `eval`, which the page's policy forbids."""
    async with asyncio.timeout(PATIENCE_S):
        while not await page.evaluate(expression):  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def hear(page, hertz):
    """Waits for a tone from the loudspeaker, or with 0 for silence."""
    await until(page, f"Math.abs(pitch() - {hertz}) < 30")


async def type_in(page, text):
    await page.get_by_label("Type a message").fill(text)
    await page.keyboard.press("Enter")


async def record(path, *steps):
    """Writes a WAV file in which each string is spoken, and each number is a pause in seconds."""
    scheduler = Scheduler(1)
    tts = steady_voice(scheduler)
    spoken = {step: [part async for part in tts.stream(step)] for step in steps if isinstance(step, str)}
    scheduler.close()
    rate = next(iter(spoken.values()))[0].rate
    parts = [
        np.concatenate([part.samples for part in spoken[step]])
        if step in spoken
        else silence(round(step * rate))
        for step in steps
    ]
    path.write_bytes(to_wav(np.concatenate(parts), rate))
    return path
