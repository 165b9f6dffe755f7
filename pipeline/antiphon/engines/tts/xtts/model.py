"""Steps XTTS's own layers.

The library's `inference_stream` keeps the prompt on the model, so two calls would corrupt each other, and it
vocodes the whole sentence again for every chunk.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from TTS.tts.configs.xtts_config import XttsConfig
from TTS.tts.models.xtts import Xtts

from antiphon.audio.pcm import Samples
from antiphon.engines.capabilities import VoiceTraits
from antiphon.engines.runtime.job import Voicing
from antiphon.engines.tts.shared.cloning import configured_language, configured_voice, read_clip
from antiphon.engines.tts.shared.token_voice import Framing
from antiphon.engines.tts.shared.torch_runtime import (
    Continuation,
    Sampling,
    TorchRuntime,
    fold_weight_norm,
    inference,
)
from antiphon.errors import ConfigError
from antiphon.settings import TtsSettings

FIRST_WINDOW = 16  # frames, of about 11 ms
CONTEXT = 14  # frames on each side that the vocoder hears
MOST_TEXT_TOKENS = 250  # more, which digits can spell, would outlast the 28 s that an utterance can have


@dataclass(frozen=True)
class XttsSpeaker:
    style: torch.Tensor  # opens the transformer's prompt
    timbre: torch.Tensor  # conditions the vocoder


def keep_only_weights(checkpoint: Path) -> None:
    """A checkpoint may also hold pickled settings, and a fine-tuned one its optimiser."""
    torch.save({"model": Xtts(XttsConfig()).get_compatible_checkpoint_state_dict(checkpoint)}, checkpoint)


class XttsModel:
    def __init__(self, folder: Path, settings: TtsSettings, runtime: TorchRuntime) -> None:
        config = XttsConfig()
        config.load_json(str(folder / "config.json"))
        languages = frozenset(language.partition("-")[0] for language in config.languages)
        self._language = configured_language(settings, languages)
        clip_rate = config.model_args.input_sample_rate
        clip = read_clip(settings.reference_audio, clip_rate) if settings.reference_audio else None

        self._xtts = _load(folder, config, runtime)
        self._runtime, self._speed = runtime, settings.speed
        self._sampling = Sampling(config.temperature, config.top_k, config.top_p, config.repetition_penalty)
        self._speakers = self._built_in_speakers()
        self._voice = configured_voice(settings, list(self._speakers))
        if clip is not None:
            self._speakers[self._voice] = self._clone(clip, clip_rate)
        self._check_spelling()
        args = config.model_args
        self.framing = Framing(args.output_sample_rate, args.output_hop_length, FIRST_WINDOW, CONTEXT)
        others = frozenset(self._speakers) - {self._voice}
        self.traits = VoiceTraits(self._voice, others, languages, changes_speed=True)

    def fits(self, text: str) -> bool:
        longest = self._xtts.tokenizer.char_limits[self._language]
        return len(text) <= longest and len(self._spell(text)) <= MOST_TEXT_TOKENS

    @inference
    def begin(self, text: str, voicing: Voicing) -> "XttsUtterance":
        gpt, speaker = self._xtts.gpt, self._speakers[voicing.voice or self._voice]
        spelt = [gpt.start_text_token, *self._spell(text), gpt.stop_text_token]
        embedded = gpt.text_embedding.weight[spelt] + gpt.text_pos_embedding.emb.weight[: len(spelt)]
        prompt = torch.cat([speaker.style[0], embedded, _embed(gpt, [gpt.start_audio_token])[None]])
        continuation = Continuation(gpt.gpt, prompt, self._runtime.step_tokens)
        return XttsUtterance(self._xtts, continuation, self._sampling, speaker, self._speed * voicing.speed)

    def _spell(self, text: str) -> list[int]:
        # The tokenizer reads "[stop]" as a word, but "[de]" as a change of language.
        plain = text.replace("[", "(").replace("]", ")")
        tokens: list[int] = self._xtts.tokenizer.encode(plain.strip().lower(), self._language)
        return tokens

    def _check_spelling(self) -> None:
        try:
            self._spell("1")
        except ImportError:
            raise ConfigError(
                f"tts.language: XTTS needs more packages for '{self._language}'; "
                f'run `pip install "coqui-tts[{self._language}]"`'
            ) from None

    def _built_in_speakers(self) -> dict[str, XttsSpeaker]:
        manager, device = self._xtts.speaker_manager, self._runtime.device
        return {
            name: XttsSpeaker(stored["gpt_cond_latent"].to(device), stored["speaker_embedding"].to(device))
            for name, stored in (manager.speakers if manager else {}).items()
        }

    def _clone(self, clip: Samples, rate: int) -> XttsSpeaker:
        config = self._xtts.config
        audio = torch.from_numpy(clip[: config.max_ref_len * rate])[None]
        style = self._xtts.get_gpt_cond_latents(audio, rate, config.gpt_cond_len, config.gpt_cond_chunk_len)
        return XttsSpeaker(style, self._xtts.get_speaker_embedding(audio, rate))


class XttsUtterance:
    def __init__(
        self, xtts: Xtts, continuation: Continuation, sampling: Sampling, speaker: XttsSpeaker, speed: float
    ) -> None:
        self._gpt, self._vocoder = xtts.gpt, xtts.hifigan_decoder.waveform_decoder
        self._continuation, self._sampling, self._speaker = continuation, sampling, speaker
        args = xtts.args
        self._hop: int = args.output_hop_length
        # From one latent for each token to one for each frame, in the stages that the library takes.
        self._stretches: tuple[float, ...] = (
            1 / speed,
            args.gpt_code_stride_len / self._hop,
            args.output_sample_rate / args.input_sample_rate,
        )
        self._tokens = [self._gpt.start_audio_token]
        self._latents: list[torch.Tensor] = []
        self.is_whole = False

    @property
    def frames(self) -> int:
        # Until the end, the last latent's frames would change with the next one.
        count = len(self._latents) if self.is_whole else max(len(self._latents) - 1, 0)
        for stretch in self._stretches:
            count = math.floor(count * stretch)
        return count

    @inference
    def advance(self) -> None:
        gpt = self._gpt
        if (hidden := self._continuation.step()) is None:
            return
        self._latents.append(gpt.final_norm(hidden))
        self._tokens.append(self._sampling.choose(gpt.mel_head(self._latents[-1]), self._tokens))
        self._continuation.follow_with(_embed(gpt, self._tokens))
        self.is_whole = (
            self._tokens[-1] == gpt.stop_audio_token or len(self._latents) >= gpt.max_gen_mel_tokens
        )

    @inference
    def render(self, start: int, stop: int) -> Samples:
        frames = torch.stack(self._latents, dim=1)[None]
        for stretch in self._stretches:
            frames = torch.nn.functional.interpolate(frames, scale_factor=stretch, mode="linear")
        first = max(start - CONTEXT, 0)
        audio = self._vocoder(frames[..., first : stop + CONTEXT], g=self._speaker.timbre)[0, 0]
        samples: Samples = audio[(start - first) * self._hop : (stop - first) * self._hop].cpu().numpy()
        return samples


def _embed(gpt: torch.nn.Module, tokens: list[int]) -> torch.Tensor:
    """The last of `tokens`, at its place."""
    return gpt.mel_embedding.weight[tokens[-1]] + gpt.mel_pos_embedding.emb.weight[len(tokens) - 1]


def _load(folder: Path, config: XttsConfig, runtime: TorchRuntime) -> Xtts:
    transformers.logging.set_verbosity_error()  # it warns of GPT-2's token ids, which XTTS does not use
    xtts = Xtts(config)
    xtts.load_checkpoint(config, checkpoint_dir=folder)
    xtts.requires_grad_(False)
    fold_weight_norm(xtts.hifigan_decoder)
    transformer = xtts.gpt.gpt
    del transformer.wte  # the speech tokens' embeddings, which are to stay in fp32
    runtime.place_transformer(transformer, usual_on_gpu="fp16")
    # XTTS adds positions itself. The library's stand-in for them is fp32, and would undo fp16.
    zero = torch.zeros(1, dtype=transformer.dtype, device=runtime.device)
    transformer.wpe = lambda positions: zero
    return xtts.to(runtime.device)
