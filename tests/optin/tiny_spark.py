"""Spark-TTS's folder, with random weights. The codec has the real one's depth and strides."""

import json

import torch
import transformers
from safetensors.torch import save_file
from spark_tts_lib.models import bicodec
from tokenizers import pre_tokenizers

VOICES = ["female", "male"]
SOUNDS, TIMBRES, WIDTH = 64, 256, 32
SMALL = {"hidden_size": WIDTH, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def write(folder):
    torch.manual_seed(0)
    settings = {"sample_rate": 16000, "ref_segment_duration": 6, "latent_hop_length": 320}
    (folder / "config.yaml").write_text(json.dumps(settings | {"volume_normalize": True}))
    _write_language_model(folder / "LLM")
    _write_codec(folder / "BiCodec")
    listener = transformers.Wav2Vec2Config(**SMALL | {"num_hidden_layers": 16}, conv_dim=[16] * 7)
    transformers.Wav2Vec2Model(listener).save_pretrained(folder / "wav2vec2-large-xlsr-53")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder / "wav2vec2-large-xlsr-53")
    return folder


def _write_language_model(folder):
    letters = {letter: id_ for id_, letter in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = transformers.Qwen2Tokenizer(vocab=letters, merges=[])
    sections = ("content", "global_token", "semantic_token", "style_label")
    markers = [f"{edge}_{section}" for edge in ("start", "end") for section in sections]
    markers += ["task_tts", "task_controllable_tts", "gender_0", "gender_1", "pitch_label_2", "speed_label_2"]
    markers += [f"bicodec_global_{code}" for code in range(TIMBRES)]
    markers += [f"bicodec_semantic_{code}" for code in range(SOUNDS)]
    tokenizer.add_tokens([f"<|{marker}|>" for marker in markers])
    tokenizer.save_pretrained(folder)
    config = transformers.Qwen2Config(
        **SMALL, num_key_value_heads=1, vocab_size=len(tokenizer), initializer_range=0.2
    )
    model = transformers.Qwen2ForCausalLM(config)
    with torch.no_grad():  # it never picks a word or a marker, and so never ends its speech
        model.lm_head.weight[: -SOUNDS - TIMBRES] = 0
    model.save_pretrained(folder)


def _write_codec(folder):
    vocos = {"input_channels": WIDTH, "out_channels": WIDTH, "vocos_dim": 16, "vocos_intermediate_dim": 32}
    config = {
        "mel_params": {
            "sample_rate": 16000,
            "n_fft": 1024,
            "win_length": 640,
            "hop_length": 320,
            "mel_fmin": 10,
            "mel_fmax": None,
            "num_mels": 32,
        },
        "encoder": vocos | {"vocos_num_layers": 1},
        "decoder": {
            "input_channel": WIDTH,
            "channels": 64,
            "rates": [8, 5, 4, 2],
            "kernel_sizes": [16, 11, 8, 4],
        },
        "quantizer": {"input_dim": WIDTH, "codebook_size": SOUNDS, "codebook_dim": 8, "commitment": 0.25},
        "speaker_encoder": {
            "input_dim": 32,
            "out_dim": WIDTH,
            "latent_dim": 16,
            "token_num": 8,
            "fsq_levels": [4, 4, 4, 4],
        },
        "prenet": vocos | {"vocos_num_layers": 12, "condition_dim": WIDTH},
        "postnet": vocos | {"vocos_num_layers": 1},
    }
    kinds = {
        "encoder": bicodec.Encoder,
        "decoder": bicodec.WaveGenerator,
        "quantizer": bicodec.FactorizedVectorQuantize,
        "speaker_encoder": bicodec.SpeakerEncoder,
        "prenet": bicodec.Decoder,
        "postnet": bicodec.Decoder,
    }
    codec = bicodec.BiCodec(
        config["mel_params"], **{name: kind(**config[name]) for name, kind in kinds.items()}
    )
    with torch.no_grad():  # as initialised, the voice would drown the tokens
        codec.prenet.linear.weight *= 20
        for name, weight in codec.prenet.named_parameters():
            if name.endswith("scale.weight"):
                weight.normal_(std=0.05)
        codec.decoder.model[-2].parametrizations.weight.original0 *= 3
    # As published: with the older names for weight norm, and without the mel filters.
    weights = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor.contiguous()
        for name, tensor in codec.state_dict().items()
        if not name.startswith("mel_transformer")
    }
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    (folder / "config.yaml").write_text(json.dumps({"audio_tokenizer": config}))
