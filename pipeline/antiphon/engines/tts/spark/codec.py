"""BiCodec, between audio and Spark's two kinds of token."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from spark_tts_lib.models import bicodec
from spark_tts_lib.utils.audio import audio_volume_normalize

from antiphon.audio.pcm import Samples
from antiphon.engines.tts.shared.torch_runtime import fold_weight_norm, inference
from antiphon.engines.tts.spark.prompt import SparkSpeaker

# Tokens on each side that reach a sample: through the light first stage, and through the costly second.
PRENET_CONTEXT, WAVE_CONTEXT = 57, 10
TIMBRE_S = 6  # of a clip, repeated if it is shorter
LISTENER_LAYERS = (11, 14, 16)


class Codec:
    def __init__(self, folder: Path, device: str, listener: Path | None = None) -> None:
        config = bicodec.load_config(folder / "config.yaml")["audio_tokenizer"]
        # The library's own loader prints to standard output, and carries on without weights that it lacks.
        model = bicodec.BiCodec(
            config["mel_params"],
            encoder=bicodec.Encoder(**config["encoder"]),
            decoder=bicodec.WaveGenerator(**config["decoder"]),
            quantizer=bicodec.FactorizedVectorQuantize(**config["quantizer"]),
            speaker_encoder=bicodec.SpeakerEncoder(**config["speaker_encoder"]),
            prenet=bicodec.Decoder(**config["prenet"]),
            postnet=torch.nn.Identity(),  # for training
        )
        missing, _ = model.load_state_dict(load_file(folder / "model.safetensors"), strict=False)
        if lacking := [name for name in missing if not name.startswith("mel_transformer.")]:
            raise ValueError(f"its codec lacks {lacking[0]}")
        fold_weight_norm(model)
        self._model = model.eval().requires_grad_(False).to(device)
        self._device, self._listener = device, listener
        self.rate: int = config["mel_params"]["sample_rate"]
        self.hop: int = config["mel_params"]["hop_length"]
        self.sounds: int = config["quantizer"]["codebook_size"]
        self.timbres = int(np.prod(config["speaker_encoder"]["fsq_levels"]))
        self.timbre_length: int = config["speaker_encoder"]["token_num"]

    @inference
    def clone(self, clip: Samples, said: str) -> SparkSpeaker:
        clip = audio_volume_normalize(clip).astype(np.float32)
        sample = torch.from_numpy(np.resize(clip, TIMBRE_S * self.rate))[None].to(self._device)
        timbre = self._model.speaker_encoder.tokenize(self._model.mel_transformer(sample).transpose(1, 2))
        return SparkSpeaker(timbre.flatten().tolist(), said, self._sounds_of(clip) if said else ())

    @inference
    def condition(self, speaker: SparkSpeaker) -> torch.Tensor:
        return self._model.speaker_encoder.detokenize(torch.tensor([[speaker.timbre]], device=self._device))

    @inference
    def decode(self, sounds: Sequence[int], start: int, stop: int, condition: torch.Tensor) -> Samples:
        """The audio of `sounds[start:stop]`."""
        heard, first = max(start - WAVE_CONTEXT - PRENET_CONTEXT, 0), max(start - WAVE_CONTEXT, 0)
        codes = torch.tensor([sounds[heard : stop + WAVE_CONTEXT + PRENET_CONTEXT]], device=self._device)
        features = self._model.prenet(self._model.quantizer.detokenize(codes), condition)
        window = features[..., first - heard : stop + WAVE_CONTEXT - heard] + condition[..., None]
        audio = self._model.decoder(window)[0, 0]
        samples: Samples = audio[(start - first) * self.hop : (stop - first) * self.hop].cpu().numpy()
        return samples

    def _sounds_of(self, clip: Samples) -> list[int]:
        """The listener runs once, so it stays on the CPU and is not kept."""
        scale = transformers.Wav2Vec2FeatureExtractor.from_pretrained(self._listener)
        listener = transformers.Wav2Vec2Model.from_pretrained(self._listener, dtype=torch.float32)
        audio = scale(clip, sampling_rate=self.rate, return_tensors="pt").input_values
        layers = listener(audio, output_hidden_states=True).hidden_states
        features = torch.stack([layers[layer] for layer in LISTENER_LAYERS]).mean(0).to(self._device)
        codes = self._model.quantizer.tokenize(self._model.encoder(features.transpose(1, 2)))
        sounds: list[int] = codes[0].tolist()
        return sounds
