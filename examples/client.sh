#!/bin/sh
# One episode against `sparring train env=external`, with curl alone: examples/client.sh [URL]
set -eu
server=${1:-http://127.0.0.1:8765}/v1
episode=curl-$$-$(date +%s)

post() {
    curl --silent --show-error --fail-with-body --retry 30 --retry-delay 1 --retry-all-errors "$server$1" --data "$2"
    echo
}

post /episodes '{"episode": "'"$episode"'", "game": {"agents": {"walker": {
    "observation": {"type": "Box", "shape": [2]}, "action": {"type": "Discrete", "n": 3}}}}}'
post "/episodes/$episode/act" '{"step": 0, "observations": {"walker": [0, 0]}, "masks": {"walker": [1, 1, 0]}}'
post "/episodes/$episode/act" '{"step": 1, "observations": {"walker": [0, 1]}, "rewards": {"walker": 0.5}}'
post "/episodes/$episode/act" '{"step": 2, "observations": {"walker": [1, 1]}, "rewards": {"walker": 0.5}}'
post "/episodes/$episode/end" '{"step": 3, "rewards": {"walker": 2}}'
