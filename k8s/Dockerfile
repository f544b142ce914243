# From the repository's root:
#   docker build -f k8s/Dockerfile --build-arg DEVICE=gpu -t REGISTRY/callseal:TAG .
ARG DEVICE=gpu

# The devel image, because vLLM compiles some kernels with nvcc as it starts.
FROM nvidia/cuda:13.0.2-devel-ubuntu24.04 AS gpu
FROM ubuntu:24.04 AS cpu

FROM ${DEVICE}
ARG DEVICE

# KubeRay starts Ray with bash and probes it with wget. Triton and Inductor need a compiler.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        bash ca-certificates g++ libnuma1 python3-dev python3-venv wget \
    && rm -rf /var/lib/apt/lists/* \
    && python3.12 -m venv /opt/venv \
    && useradd --create-home --uid 10001 --user-group callseal
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1

# The dependencies come first, so that a change to the code does not install them again.
WORKDIR /opt/callseal
COPY pyproject.toml constraints.txt constraints-$DEVICE.txt ./
RUN if [ "$DEVICE" = cpu ]; then \
        pip install --constraint constraints-cpu.txt --no-deps \
            --index-url https://download.pytorch.org/whl/cpu torch; \
    fi \
    && touch README.md \
    && pip install --constraint "constraints-$DEVICE.txt" ".[$DEVICE]"
COPY . .
RUN pip install --no-deps --force-reinstall .

USER 10001:10001
ENV HOME=/home/callseal RAY_USAGE_STATS_ENABLED=0
WORKDIR $HOME
# Ray asks cloud metadata addresses where it runs, unless it finds this file.
RUN echo '{}' > ray_bootstrap_config.yaml

EXPOSE 8000
ENTRYPOINT ["callseal"]
CMD ["--help"]
