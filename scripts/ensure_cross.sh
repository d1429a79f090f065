#!/usr/bin/env bash
# Installs Debian's compilers and emulators for the other systems that native trees are checked on.
set -euo pipefail
[ "$(id -u)" = 0 ] && as_root=() || as_root=(sudo)
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y)

"${apt[@]}" update
"${apt[@]}" install --no-install-recommends g++-aarch64-linux-gnu g++-arm-linux-gnueabihf \
    g++-mingw-w64-x86-64-posix musl-tools qemu-user wine wine64 >/dev/null
