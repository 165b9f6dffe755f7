"""XTTS-v2's folder, with random weights and a transformer of any size."""

import string

import torch
from tokenizers import Tokenizer, models
from TTS.tts.configs.xtts_config import XttsArgs, XttsConfig
from TTS.tts.layers.xtts.tokenizer import VoiceBpeTokenizer
from TTS.tts.models.xtts import Xtts

VOICES = ["Ada", "Bo"]


def write(folder, layers=2, width=64, heads=2, codes=66, tokens=24):
    """It always picks its likeliest token, and stops only after `tokens` of them."""
    torch.manual_seed(0)
    markers = ["[STOP]", "[UNK]", "[SPACE]", "[START]", "[en]", "[de]", "[zh-cn]"]
    symbols = [*markers, *string.ascii_lowercase, *string.digits, *".,?!'"]
    tokenizer = Tokenizer(
        models.BPE({symbol: id_ for id_, symbol in enumerate(symbols)}, [], unk_token="[UNK]")
    )
    tokenizer.add_special_tokens(markers)
    tokenizer.save(str(folder / "vocab.json"))

    args = XttsArgs(
        gpt_layers=layers,
        gpt_n_model_channels=width,
        decoder_input_dim=width,
        gpt_n_heads=heads,
        gpt_max_audio_tokens=tokens + 3,
        gpt_num_audio_tokens=codes,
        gpt_start_audio_token=codes - 2,
        gpt_stop_audio_token=codes - 1,
        gpt_use_perceiver_resampler=True,
    )
    config = XttsConfig(model_args=args, top_k=1, repetition_penalty=5.0)
    config.save_json(str(folder / "config.json"))
    xtts = Xtts(config)
    xtts.tokenizer = VoiceBpeTokenizer(folder / "vocab.json")
    xtts.init_models()
    with torch.no_grad():
        xtts.gpt.mel_head.bias[[1, -1]] = -100  # the library pads its prompt with 1, and so penalises it
        for block in xtts.gpt.gpt.h:  # so that the prompt matters
            block.attn.c_proj.weight *= 10
        xtts.hifigan_decoder.waveform_decoder.conv_post.weight *= 10
    # The published checkpoint holds its settings as pickled objects too.
    torch.save({"model": xtts.state_dict(), "config": XttsConfig().to_dict()}, folder / "model.pth")
    speakers = {
        name: {"gpt_cond_latent": torch.randn(1, 32, width), "speaker_embedding": torch.randn(1, 512, 1) / 20}
        for name in VOICES
    }
    torch.save(speakers, folder / "speakers_xtts.pth")
    return folder


def library(folder):
    config = XttsConfig()
    config.load_json(str(folder / "config.json"))
    xtts = Xtts(config)
    xtts.load_checkpoint(config, checkpoint_dir=folder)
    return xtts
