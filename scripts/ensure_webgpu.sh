#!/usr/bin/env bash
# Installs a software WebGPU adapter into a folder, with Vulkan's loader and Chromium if it may.
# Debian's lavapipe would end long loops early. Usage: ensure_webgpu.sh PYTHON FOLDER
set -euo pipefail
if [ "$(uname -sm)" != "Linux x86_64" ]; then
    echo "lavapipe needs Linux on x86-64: WebGPU is tested on whatever adapter is here"
    exit
fi
"$1" "$(dirname "$0")/ensure_conda.py" "$2" "mesa-lavapipe ==26.2.3"
if ! { command -v chromium && ldconfig -p | grep libvulkan; } >/dev/null && [ "$(id -u)" = 0 ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium libvulkan1 >/dev/null
fi
