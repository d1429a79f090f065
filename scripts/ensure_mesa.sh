#!/usr/bin/env bash
# Unpacks Mesa's OpenCL driver into a folder, and installs the compilers that the portability tests
# use. Installing the driver itself would add two platforms to every program on the machine.
set -euo pipefail
folder=$(realpath -m "$1")
[ "$(id -u)" = 0 ] && as_root=() || as_root=(sudo)
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y)

"${apt[@]}" update
needs=$(apt-cache show --no-all-versions mesa-opencl-icd | sed -n 's/^Depends: //p')
"${apt[@]}" satisfy "$needs, clang-13, clang-15, rocm-device-libs" >/dev/null

rm -rf "$folder"
mkdir -p "$folder/vendors"
cd "$folder"
apt-get -qq -o APT::Sandbox::User="$(id -un)" download mesa-opencl-icd
dpkg --extract mesa-opencl-icd_*.deb .
rm mesa-opencl-icd_*.deb
ls "$folder"/usr/lib/*/libRusticlOpenCL.so.1 >vendors/rusticl.icd
