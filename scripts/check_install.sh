#!/usr/bin/env bash
# Installs Opsmith from a built wheel and from a git URL, and uses each outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$python" -m pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
for source in dist/*.whl "git+file://$checkout"; do
    rm -rf site kernels spec.toml
    "$python" -m pip install --quiet --no-deps --target site "$source"
    export PYTHONPATH=$work/site
    "$python" -c 'import opsmith.paths as p; assert "site" in p.TEMPLATES.parts, p.TEMPLATES'
    test -f site/opsmith/py.typed
    "$python" -m opsmith init spec.toml
    "$python" -m opsmith generate spec.toml --out kernels
    "$python" -m opsmith validate spec.toml --tree kernels --kernel take_along_b4
    unset PYTHONPATH
done
