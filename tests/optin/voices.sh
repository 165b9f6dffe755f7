#!/bin/sh
# Tests XTTS and Spark, or the one that is named, each in an environment of its own that takes about 7 GB.
set -eu
cd "$(dirname "$0")/../.."
[ $# -gt 0 ] || set -- xtts spark
for engine; do
    environment="${VENVS:-.}/.venv-$engine"
    [ -d "$environment" ] || python3 -m venv "$environment"
    "$environment/bin/pip" install --quiet --editable ".[$engine]" pytest
    "$environment/bin/python" -m pytest tests/optin -k "$engine"
done
