#!/usr/bin/env bash
# Installs a requirement into a new environment outside the checkout, and runs the demo and the
# tutorials there.
set -euo pipefail
tutorials=$(realpath "$(dirname "$0")/tutorials.py")
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
cd "$place"
export UQPOT_CACHE="$place/cache"
unset PYTHONPATH

"${PYTHON:-python3}" -m venv env
env/bin/pip install --quiet "${TORCH:-torch}"
env/bin/pip install --quiet "$1"
env/bin/uqpot demo out
test -s out/sigma.png
env/bin/python -c 'import uqpot; uqpot.pretrained("Si").save("si.uqpot")'
env/bin/uqpot evaluate out/alloy.uqpot out/train.extxyz --bootstrap 0 --report report.html
env/bin/python "$tutorials" tutorials

# A missing extra is a message that names it.
status=0
env/bin/uqpot tune out/train.extxyz -o search 2>message || status=$?
test "$status" = 2
grep 'pip install .*\[tune\]' message
