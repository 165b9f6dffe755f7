#!/bin/bash
# Runs the GPU tests and benchmark on a machine with no network.
#
#   benchmarks/offline.sh pack FOLDER    with a network, and the same platform and Python: about 7 GB
#   benchmarks/offline.sh run FOLDER     on the GPU's machine, in a clone, with FOLDER copied to it
set -euo pipefail
[[ $# == 2 && $1 =~ ^(pack|run)$ ]] || { sed -n '2,5s/^# \?//p' "$0" >&2; exit 2; }
kit=$(realpath -m "$2")
cd "$(dirname "$0")/.."
export XDG_CACHE_HOME=$kit/cache
# vLLM is not in the kit, so the embedded LLM stands in for it.
settings=(--config=gpu --set=llm.engine=embedded --set=llm.model=HuggingFaceTB/SmolLM2-360M-Instruct
  "--set=tts.voice=$XDG_CACHE_HOME/antiphon-tests/af_heart.bin")

if [[ $1 == pack ]]; then
  # The hub's originals and pip's cache stay out of the kit.
  export HF_HOME=${HF_HOME:-$HOME/.cache/huggingface} PIP_NO_CACHE_DIR=1
  python3 -m pip wheel -q -c constraints.txt -w "$kit/wheels" ".[dev,gpu]" hatchling editables
  rm "$kit"/wheels/antiphon-*.whl
  python3 run.py test --collect-only -q -m gpu >/dev/null
  .venv/bin/python -c 'from tests.support.kokoro_voices import kokoro_voice; kokoro_voice("af_heart")'
  .venv/bin/antiphon models pull "${settings[@]}"
  .venv/bin/antiphon models pull
  .venv/bin/antiphon models pull --set=asr.device=cuda
else
  export PIP_NO_INDEX=1 PIP_FIND_LINKS=$kit/wheels HF_HUB_OFFLINE=1
  python3 run.py test -m gpu
  .venv/bin/python benchmarks/gpu.py "${settings[@]}"
fi
