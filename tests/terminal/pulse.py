"""A private PulseAudio server with a loudspeaker and a microphone that lead nowhere but to the test."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from antiphon.audio.pcm import CALL_RATE, from_pcm16, to_pcm16

PROGRAMS = ("pulseaudio", "pactl", "pacat", "parec")
FORMAT = ["--raw", "--format=s16le", f"--rate={CALL_RATE}", "--channels=1", "--latency-msec=20"]
ALSA_CONFIG = "pcm.!default { type pulse }\nctl.!default { type pulse }\n"


def missing_programs():
    return [name for name in PROGRAMS if not shutil.which(name)]


class Pulse:
    def __init__(self, folder):
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("ANTIPHON_")},
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_SINK": "loudspeaker",
            "PULSE_SOURCE": "room.monitor",
            "PULSE_COOKIE": f"{folder}/cookie",
            "PULSE_RUNTIME_PATH": str(folder),
            "PULSE_STATE_PATH": str(folder),
            "ALSA_CONFIG_PATH": f"{folder}/alsa.conf",  # hides the machine's real devices
            "JACK_DEFAULT_SERVER": folder.name,
            "XDG_STATE_HOME": str(folder),
        }
        self.daemon = None
        self.output = bytearray()  # all that the loudspeaker has played

    async def say(self, samples):
        """Speak into the microphone; returns when it has been said."""
        player = await self.start(
            "pacat", "--device=room", *FORMAT, "--latency-msec=200", stdin=subprocess.PIPE
        )
        await player.communicate(to_pcm16(samples))

    async def leak(self, gain_db, delay_ms):
        """Let the microphone hear the loudspeaker."""
        ends = "source=loudspeaker.monitor", "sink=room", f"latency_msec={delay_ms}", "adjust_time=0"
        await self.control("load-module", "module-loopback", *ends)
        inputs = (await self.control("list", "short", "sink-inputs")).splitlines()
        number = next(line.split()[0] for line in inputs if "loopback" in line)
        await self.control("set-sink-input-volume", number, f"{10 ** (gain_db / 20):.4f}")

    def played(self):
        return from_pcm16(bytes(self.output[: len(self.output) // 2 * 2]))

    async def control(self, *arguments):
        process = await self.start("pactl", *arguments, stdout=subprocess.PIPE)
        return (await process.communicate())[0].decode()

    async def start(self, *command, **streams):
        return await asyncio.create_subprocess_exec(
            *command, env=self.env, stderr=subprocess.DEVNULL, **streams
        )

    async def listen(self, recorder):
        while data := await recorder.stdout.read(2**16):
            self.output += data


@asynccontextmanager
async def private_pulse():
    with tempfile.TemporaryDirectory() as name:  # a socket's path must be short
        folder = Path(name)
        (folder / "alsa.conf").write_text(ALSA_CONFIG)
        pulse = Pulse(folder)
        modules = [
            *(
                f"module-null-sink sink_name={sink} rate=48000 channels=1 norewinds=1"
                for sink in ("loudspeaker", "room")
            ),
            f"module-native-protocol-unix socket={folder}/socket auth-anonymous=1 auth-cookie-enabled=0",
        ]
        options = ["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"]
        pulse.daemon = await pulse.start("pulseaudio", *options, *(f"--load={module}" for module in modules))
        try:
            async with asyncio.timeout(20):
                while "room" not in await pulse.control("list", "short", "sinks"):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
            recorder = await pulse.start(
                "parec", "--device=loudspeaker.monitor", *FORMAT, stdout=subprocess.PIPE
            )
            listening = asyncio.create_task(pulse.listen(recorder))
            yield pulse
        finally:
            if pulse.daemon.returncode is None:
                pulse.daemon.kill()
            await pulse.daemon.wait()
        await listening
        await recorder.wait()
