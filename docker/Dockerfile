# Kaldi, its recipe scripts, IRSTLM, sctk, torch and kaldi-qlm. Nothing is compiled. From the checkout's root:
#   docker build -f docker/Dockerfile -t kaldi-qlm .
#   docker build -f docker/Dockerfile -t kaldi-qlm:cpu --build-arg VARIANT=cpu .
ARG BASE=docker.io/library/debian:12.11-slim
ARG MICROMAMBA=docker.io/mambaorg/micromamba:2.3.2

FROM ${MICROMAMBA} AS micromamba
FROM ${BASE}

# cuda129 or cpu: conda-forge's build of Kaldi, and with it the build of torch.
ARG VARIANT=cuda129
ARG KALDI_VERSION=5.5.1172
ARG KALDI_REPOSITORY=https://github.com/kaldi-asr/kaldi
ARG KALDI_COMMIT=f4007661023b98b8081fd875029f0dee62242fd1
ARG TORCH_CPU_OPTIONS="--index-url https://download.pytorch.org/whl/cpu"

RUN apt-get update && apt-get install --yes --no-install-recommends \
      bc ca-certificates flite git 'irstlm=6.00.05-*' perl python-is-python3 python3-venv 'sctk=2.4.10-*' sox && \
    rm -rf /var/lib/apt/lists/*

# The CUDA build is chosen by name, since the machine that builds the image may have no GPU. Its programs do not
# start without libcuda, so NVIDIA's stub comes last on the library path, behind any driver that --gpus brings.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN CONDA_OVERRIDE_CUDA=12.9 micromamba create --yes --quiet --root-prefix /tmp/mamba --prefix /opt/conda \
      --override-channels --channel conda-forge "kaldi=${KALDI_VERSION}=${VARIANT}*" \
      $([ "${VARIANT}" = cpu ] || echo cuda-driver-dev=12.9) && \
    if [ "${VARIANT}" != cpu ]; then \
      install -D /opt/conda/lib/stubs/libcuda.so /opt/cuda-stub/libcuda.so.1 && \
      echo /opt/cuda-stub > /etc/ld.so.conf.d/zz-cuda-stub.conf && ldconfig; \
    fi && \
    rm -rf /tmp/mamba

ENV KALDI_ROOT=/opt/kaldi
COPY docker /opt/kaldi-qlm/docker
RUN git init --quiet /tmp/kaldi && git -C /tmp/kaldi fetch --quiet --depth 1 "${KALDI_REPOSITORY}" "${KALDI_COMMIT}" && \
    git -C /tmp/kaldi archive --output /tmp/kaldi/scripts.tar FETCH_HEAD COPYING egs/timit egs/wsj/s5 scripts tools/config && \
    mkdir "${KALDI_ROOT}" && tar -xf /tmp/kaldi/scripts.tar -C "${KALDI_ROOT}" && rm -rf /tmp/kaldi && \
    /opt/kaldi-qlm/docker/link_tools.sh "${KALDI_ROOT}" /opt/conda

ENV PATH=/opt/venv/bin:${PATH}:/opt/conda/bin
RUN python3 -m venv /opt/venv && \
    pip install --no-cache-dir --constraint /opt/kaldi-qlm/docker/constraints.txt \
      $([ "${VARIANT}" != cpu ] || echo "${TORCH_CPU_OPTIONS}") torch
COPY . /opt/kaldi-qlm
RUN pip install --no-cache-dir --constraint /opt/kaldi-qlm/docker/constraints.txt '/opt/kaldi-qlm[lhotse]' && \
    rm -rf /opt/kaldi-qlm/build && install --directory --mode 1777 /work

# Any --user can write there, with or without a home directory.
ENV NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib TORCHINDUCTOR_CACHE_DIR=/tmp/torch
# Without a GPU, torch would warn about the stub.
ENV PYTHONWARNINGS="ignore:CUDA initialization"
WORKDIR /work
CMD ["/opt/kaldi-qlm/docker/start.sh"]
