# From the root of a clone: docker build -f deploy/Dockerfile -t sparring .
FROM python:3.11-slim-bookworm

# Torch's CPU build. For a GPU: --build-arg TORCH_INDEX=https://pypi.org/simple
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ARG EXTRAS=ray
ENV PIP_NO_CACHE_DIR=1 RAY_USAGE_STATS_ENABLED=0

# KubeRay probes its pods with wget.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY constraints.txt /opt/sparring/
RUN pip install --index-url "$TORCH_INDEX" --no-deps -c /opt/sparring/constraints.txt torch

# KubeRay submits a job through Ray's dashboard, which is in its `default` extra.
COPY pyproject.toml README.md LICENSE /opt/sparring/
COPY src /opt/sparring/src
RUN pip install -c /opt/sparring/constraints.txt "/opt/sparring[$EXTRAS]" "ray[default]" \
    && useradd --create-home --uid 1000 sparring

USER 1000
WORKDIR /home/sparring
CMD ["sparring", "--help"]
