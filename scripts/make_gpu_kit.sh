#!/usr/bin/env bash
# Gathers the sources, and the packages that a GPU host usually lacks, into build/gpu-kit.tar.gz.
# Usage: make_gpu_kit.sh PYTHON HOST_PYTHON_VERSION HOST_MACHINE
set -euo pipefail
cd "$(dirname "$0")/.."
kit=build/gpu-kit
rm -rf "$kit"
mkdir -p "$kit"
tar --create --exclude __pycache__ \
    LICENSE codegen pyproject.toml scripts specs templates tests | tar --extract -C "$kit"
install=("$1" -m pip install --quiet --no-compile --constraint constraints.txt --target "$kit/packages"
    --only-binary :all: --python-version "$2" --platform "manylinux2014_$3" --platform "manylinux_2_28_$3")
"${install[@]}" cffi mako platformdirs pydantic rich
"${install[@]}" --no-deps wgpu # which needs its other packages only to draw
tar --create --gzip --file "$kit.tar.gz" -C build gpu-kit
echo "$kit.tar.gz: $(du -h "$kit.tar.gz" | cut -f1), and $(du -sh "$kit" | cut -f1) unpacked"
