"""Steps Spark's language model, which writes 50 semantic tokens for each second of speech."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers

from antiphon.audio.pcm import Samples
from antiphon.engines.capabilities import VoiceTraits
from antiphon.engines.runtime.job import Voicing
from antiphon.engines.tts.shared.cloning import configured_voice, read_clip
from antiphon.engines.tts.shared.token_voice import Framing
from antiphon.engines.tts.shared.torch_runtime import Continuation, Sampling, TorchRuntime, inference
from antiphon.engines.tts.spark import prompt as spark_prompt
from antiphon.engines.tts.spark.codec import WAVE_CONTEXT, Codec
from antiphon.engines.tts.spark.prompt import GENDERS, LANGUAGES, SparkSpeaker
from antiphon.errors import ConfigError, ModelError
from antiphon.settings import TtsSettings

SAMPLING = Sampling(temperature=0.8, top_k=50, top_p=0.95)
FIRST_WINDOW = 12  # tokens, of 20 ms
LONGEST_TEXT = 300  # bytes of UTF-8, which is about 20 s in either language
SPARE_TOKENS, TOKENS_PER_BYTE = 100, 20  # bound a model that does not stop, and leave time for digits
LONGEST_TRANSCRIBED_CLIP_S = 20  # every utterance reads the whole clip first
AUDITION = "Hello, and thank you for calling. How can I help you today?"
AUDITION_TOKENS = 200


class SparkModel:
    def __init__(self, folder: Path, codec: Codec, settings: TtsSettings, runtime: TorchRuntime) -> None:
        self._codec, self._runtime = codec, runtime
        self._voice = configured_voice(settings, GENDERS)
        cloned = (
            {self._voice: _clone(settings.reference_audio, settings, codec)}
            if settings.reference_audio
            else {}
        )

        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self._transformer = model.requires_grad_(False).model
        # Speech needs a twentieth of the vocabulary. Scoring only that is quicker, and cannot go astray.
        sounds = map(spark_prompt.sound_token, range(codec.sounds))
        self._speech_ids = self._ids([*sounds, spark_prompt.END_OF_SPEECH, self._tokenizer.eos_token])
        self._speech_head = model.lm_head.weight[self._speech_ids].to(runtime.device)
        # Not fp16 unasked: the model was trained in bfloat16, whose range fp16 does not have.
        runtime.place_transformer(self._transformer, usual_on_gpu="fp32")

        invented = {} if cloned else {name: self._invent(name, model.lm_head.weight) for name in GENDERS}
        self._speakers = {name: (one, codec.condition(one)) for name, one in (cloned | invented).items()}
        self.framing = Framing(codec.rate, codec.hop, FIRST_WINDOW, lookahead=WAVE_CONTEXT)
        others = frozenset(self._speakers) - {self._voice}
        self.traits = VoiceTraits(self._voice, others, LANGUAGES)

    def fits(self, text: str) -> bool:
        return len(text.encode()) <= LONGEST_TEXT

    @inference
    def begin(self, text: str, voicing: Voicing) -> "SparkUtterance":
        speaker, condition = self._speakers[voicing.voice or self._voice]
        return SparkUtterance(
            partial(self._next_sound, self._read(spark_prompt.speaking(text, speaker))),
            partial(self._codec.decode, condition=condition),
            self._codec.sounds,
            SPARE_TOKENS + TOKENS_PER_BYTE * len(text.encode()),
        )

    @inference
    def _next_sound(self, continuation: Continuation) -> int | None:
        if (hidden := continuation.step()) is None:
            return None
        code = SAMPLING.choose(self._speech_head @ hidden)
        continuation.follow_with(self._embed(self._speech_ids[code]))
        return code

    @inference
    def _invent(self, gender: str, head: torch.Tensor) -> SparkSpeaker:
        """Once, and from a fixed seed. Left to itself, the model would say each chunk in a new voice."""
        timbre_ids = self._ids([spark_prompt.timbre_token(code) for code in range(self._codec.timbres)])
        continuation = self._read(spark_prompt.inventing(gender, AUDITION))
        chance, timbre = torch.Generator().manual_seed(0), []
        for _ in range(AUDITION_TOKENS):
            if (hidden := continuation.step()) is None:
                continue
            token = SAMPLING.choose(head @ hidden.to(head), chance=chance)
            continuation.follow_with(self._embed(token))
            if token in timbre_ids:
                timbre.append(timbre_ids.index(token))
            if len(timbre) == self._codec.timbre_length:
                return SparkSpeaker(timbre)
        raise ModelError("tts.model: it did not invent a voice; set tts.reference_audio to a clip to clone")

    def _read(self, prompt: str) -> Continuation:
        tokens = self._tokenizer.encode(prompt, add_special_tokens=False)
        return Continuation(self._transformer, self._embed(tokens), self._runtime.step_tokens)

    def _embed(self, tokens: int | list[int]) -> torch.Tensor:
        return self._transformer.get_input_embeddings().weight[tokens]

    def _ids(self, tokens: list[str]) -> list[int]:
        vocabulary = self._tokenizer.get_vocab()
        return [vocabulary[token] for token in tokens]


class SparkUtterance:
    """`next_code` gives None while it reads the prompt, and a code from `codes` up to end the speech."""

    def __init__(
        self,
        next_code: Callable[[], int | None],
        decode: Callable[[list[int], int, int], Samples],
        codes: int,
        most_tokens: int,
    ) -> None:
        self._next_code, self._decode = next_code, decode
        self._codes, self._most_tokens = codes, most_tokens
        self._sounds: list[int] = []
        self.is_whole = False

    @property
    def frames(self) -> int:
        return len(self._sounds)

    def advance(self) -> None:
        if (code := self._next_code()) is None:
            return
        if code < self._codes:
            self._sounds.append(code)
        self.is_whole = code >= self._codes or self.frames >= self._most_tokens

    def render(self, start: int, stop: int) -> Samples:
        return self._decode(self._sounds, start, stop)


def _clone(path: Path, settings: TtsSettings, codec: Codec) -> SparkSpeaker:
    clip = read_clip(path, codec.rate)
    if settings.reference_text and len(clip) > LONGEST_TRANSCRIBED_CLIP_S * codec.rate:
        raise ConfigError(
            f"tts.reference_audio: {path} is longer than {LONGEST_TRANSCRIBED_CLIP_S} s; "
            "cut it and tts.reference_text shorter"
        )
    return codec.clone(clip, settings.reference_text or "")
