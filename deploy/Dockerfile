# Build from the repository's root: docker build -f deploy/Dockerfile --target cpu .

FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --home-dir /scratch --create-home rimscreen && python -m venv /opt/rimscreen
# A ZIP waits in TMPDIR while it is unpacked, so that is a volume on a disk.
ENV PATH=/opt/rimscreen/bin:$PATH HOME=/scratch TMPDIR=/scratch
WORKDIR /scratch
ENTRYPOINT ["rimscreen"]

# For the web process, CPU workers and commands.
FROM base AS cpu
RUN --mount=type=bind,target=/source TMPDIR=/tmp pip install --no-cache-dir --constraint /source/constraints.txt /source
USER 10001
CMD ["web", "--host", "0.0.0.0"]

# PyTorch's wheels bring CUDA with them. The host needs only NVIDIA's driver and container toolkit.
FROM base AS gpu
RUN --mount=type=bind,target=/source TMPDIR=/tmp pip install --no-cache-dir --constraint /source/constraints.txt "/source[train]"
ENV RIMSCREEN_DEVICE=cuda
USER 10001
CMD ["worker"]

# MinIO publishes no images any more, so its server comes from conda-forge.
FROM mambaorg/micromamba:2 AS objects
RUN micromamba install --yes --name base --channel conda-forge minio-server curl \
    && micromamba clean --all --yes \
    && mkdir /home/mambauser/data
ENV PATH=/opt/conda/bin:$PATH HOME=/home/mambauser MINIO_BROWSER=off MINIO_UPDATE=off
USER mambauser
ENTRYPOINT ["minio"]
CMD ["server", "/home/mambauser/data"]

# Caddy's own image runs as root, and its folders are root's.
FROM caddy:2.11-alpine AS proxy
RUN mkdir /caddy && chown 10001:10001 /caddy
COPY --chmod=444 deploy/Caddyfile /etc/caddy/Caddyfile
ENV XDG_DATA_HOME=/caddy/data XDG_CONFIG_HOME=/caddy/config
USER 10001:10001
