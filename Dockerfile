# vox-tts for NVIDIA GPUs. See docs/deployment.md. Linted, but never built.

# No CUDA base image: torch's Linux wheels bring their own CUDA libraries, and `--gpus` brings the driver.
FROM python:3.11-slim-bookworm

# gcc is for Triton, and tini reaps Ray's processes.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home vox \
    && install --directory --owner vox /data

# Several gigabytes, so in a layer that outlasts changes to the code.
# This release is built for CUDA 13, so the host needs NVIDIA's driver 580 or later.
ARG TORCH=2.13.0
RUN pip install --no-cache-dir "torch==${TORCH}"

# Without piper, which is GPL-3.0, and without the demo.
ARG EXTRAS=asr,ray,text
WORKDIR /opt/vox-tts
COPY . .
RUN pip install --no-cache-dir ".[${EXTRAS}]"

ENV HF_HOME=/data/hub \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    TRITON_CACHE_DIR=/data/cache/triton \
    VOX_TTS_DEVICE=cuda \
    VOX_TTS_HOST=0.0.0.0 \
    VOX_TTS_PORT=8000 \
    VOX_TTS_VOICES_DIR=/data/voices \
    XDG_CACHE_HOME=/data/cache
USER 1000
WORKDIR /data
VOLUME /data
EXPOSE 8000

# The first start downloads 5 GB, and tries the kernels. The empty ProxyHandler keeps the check away from any proxy.
HEALTHCHECK --start-period=30m --timeout=10s \
    CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:%s/health' % os.environ['VOX_TTS_PORT'])"]
ENTRYPOINT ["tini", "--", "vox-tts"]
CMD ["serve"]
