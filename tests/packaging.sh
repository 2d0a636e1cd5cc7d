#!/usr/bin/env bash
# Install regulax from a built wheel and from a git URL, and run it outside the checkout.
# Usage: packaging.sh PYTHON, where PYTHON already has the dependencies.
set -euo pipefail
python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export REGULAX_CACHE=$scratch/cache

"$python" -m pip wheel -q --no-deps -w dist "$checkout"
"$python" -m pip install -q --no-deps --target from-wheel dist/regulax-*.whl
"$python" -m pip install -q --no-deps --target from-git "git+file://$checkout"

for home in from-wheel from-git; do
    PYTHONPATH=$scratch/$home "$python" -c \
        "import regulax, sys; sys.exit('$home' not in regulax.__file__)"
done
# One trains, and the other rebuilds its report.
PYTHONPATH=$scratch/from-wheel from-wheel/bin/regulax ablate moons --methods l2 \
    --trials 0 --seeds 2 --epochs 2 --workers 1 > /dev/null
rm runs/moons/report.html
PYTHONPATH=$scratch/from-git from-git/bin/regulax report runs/moons > /dev/null
test -s runs/moons/report.html
echo "The wheel and the git URL both install and run."
