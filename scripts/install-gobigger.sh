#!/usr/bin/env bash
# Install GoBigger for $PYTHON (default: python3).
set -euo pipefail

PYTHON=${PYTHON:-python3}
install() { "$PYTHON" -m pip install --quiet "$@"; }

# It asks for opencv-python and pygame, which would overwrite the builds of them that other suites use.
install --no-deps gobigger==0.2.1
install easydict lz4 numexpr
"$PYTHON" -c 'import cv2' 2>/dev/null || install opencv-python-headless
"$PYTHON" -c 'import pygame' >/dev/null 2>&1 || install pygame-ce
