# docker build --build-arg ACCELERATOR=cpu|cuda|tpu --tag brume .
# docs/clusters.md says how to run it.

FROM mambaorg/micromamba:2 AS micromamba

FROM gcc:16 AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
ENV MAMBA_ROOT_PREFIX=/tmp/mamba XDG_CACHE_HOME=/opt PATH=/opt/cmake/bin:$PATH
RUN micromamba create --yes --prefix /opt/cmake --channel conda-forge --override-channels 'cmake>=4.4'

# The libraries go to /opt/brume, in layers that outlive changes to the sources.
WORKDIR /brume
COPY environment.yml ./
COPY scripts scripts
RUN scripts/install-plugin cpu
COPY . .
RUN ./brume --version
ARG ACCELERATOR=cpu
RUN scripts/install-plugin "$ACCELERATOR"

FROM debian:stable-slim
ARG ACCELERATOR=cpu
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists
COPY --from=build /opt/brume/env /opt/brume/env
COPY --from=build /opt/brume/plugins/$ACCELERATOR /opt/brume/plugin
COPY --from=build /brume/build/bin/brume /usr/local/bin/

# Brume looks for plugins on PYTHONPATH, and GKE mounts NVIDIA's driver in /usr/local/nvidia.
ENV PYTHONPATH=/opt/brume/plugin \
    PATH=$PATH:/opt/brume/env/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /work
ENTRYPOINT ["brume"]
