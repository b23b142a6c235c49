#!/usr/bin/env bash
# Build Google Research Football from its release on PyPI, and install it for $PYTHON (default: python3).
# $JOBS sets the number of compilers. $BUILD names a folder in which to keep the build, so that it can be resumed.
set -euo pipefail

PYTHON=${PYTHON:-python3}
VERSION=2.10.2
DEBIAN=(
    cmake g++ make libegl1-mesa-dev libgl1-mesa-dev
    libboost-filesystem-dev libboost-python-dev libboost-system-dev libboost-thread-dev
    libsdl2-dev libsdl2-gfx-dev libsdl2-image-dev libsdl2-ttf-dev
)

ask() { "$PYTHON" -c "import sys, sysconfig; print($1)"; }
prefix=$(ask 'sys.base_prefix')
headers=$(ask 'sysconfig.get_path("include")')
[[ -e $headers/Python.h ]] || DEBIAN+=(python3-dev)

"$(dirname "$0")/debian.sh" "${DEBIAN[@]}"

# The game asks for opencv-python and pygame, which would overwrite the builds of them that other suites use.
"$PYTHON" -m pip install --quiet absl-py gym psutil scipy 'setuptools>=70.1' six
"$PYTHON" -c 'import cv2' 2>/dev/null || "$PYTHON" -m pip install --quiet opencv-python-headless

if [[ -z ${BUILD:-} ]]; then
    BUILD=$(mktemp -d)
    trap 'rm -rf "$BUILD"' EXIT
fi
mkdir -p "$BUILD"
BUILD=$(realpath "$BUILD")
game=$BUILD/gfootball-$VERSION
engine=$game/third_party/gfootball_engine
if [[ ! -d $game ]]; then
    "$PYTHON" -m pip download --quiet --no-deps --no-build-isolation --dest "$BUILD" "gfootball==$VERSION"
    tar -xf "$game.tar.gz" -C "$BUILD"
fi

# Nearly every file of the engine includes these, so they are compiled once. Debugging symbols are left out too.
if [[ ! -e $BUILD/common.hpp.gch ]]; then
    printf '#include <%s>\n' algorithm cmath deque fstream iostream list map string vector \
        boost/{bind,intrusive_ptr,random,shared_ptr,signals2,thread/condition}.hpp >"$BUILD/common.hpp"
    g++ -std=gnu++14 -fPIC -O3 -DBOOST_BIND_GLOBAL_PLACEHOLDERS "$BUILD/common.hpp"
fi
cmake -S "$engine" -B "$BUILD/engine" -Wno-dev -DCMAKE_POLICY_VERSION_MINIMUM=3.5 --no-warn-unused-cli \
    -DPython_ROOT_DIR="$prefix" -DPython_INCLUDE_DIR="$headers" -DCMAKE_CXX_COMPILER=g++ -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_FLAGS_RELEASE="-g0 -w -DBOOST_BIND_GLOBAL_PLACEHOLDERS -include '$BUILD/common.hpp'"
cmake --build "$BUILD/engine" --parallel "${JOBS:-$(nproc)}"

mkdir -p "$engine/lib"
cp "$BUILD/engine/libgame.so" "$engine/lib/prebuilt_gameplayfootball.so"
GFOOTBALL_USE_PREBUILT_SO=1 "$PYTHON" -m pip install --quiet --no-deps --no-build-isolation "$game"
"$PYTHON" -c 'import gfootball_engine'
echo "Installed Google Research Football $VERSION."
