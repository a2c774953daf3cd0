# Any Debian or Ubuntu image with Python 3.11 or newer, pip and torch will do as a base.
ARG BASE_IMAGE=pytorch/pytorch:2.11.0-cuda12.8-cudnn9-runtime
FROM ${BASE_IMAGE}

# Triton compiles each kernel's launcher with gcc, and torch.compile its CPU code with g++. Both need Python's headers.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends g++ gcc libc6-dev python3-dev \
    && rm -rf /var/lib/apt/lists/*

# For a package index behind a proxy with a certificate of its own.
ARG PIP_CERT
RUN python3 -m venv --without-pip --system-site-packages /opt/jobrunner
ENV PATH=/opt/jobrunner/bin:${PATH}

# The dependencies have a layer of their own. torch is left out, so that the base's is never replaced.
COPY pyproject.toml jobrunner/constraints.txt /tmp/lock/
RUN python3 -c 'import tomllib; print(*tomllib.load(open("/tmp/lock/pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
        | grep -v '^torch\b' > /tmp/lock/requirements.txt \
    && python3 -m pip install --no-cache-dir -r /tmp/lock/requirements.txt -c /tmp/lock/constraints.txt

COPY . /tmp/source
RUN python3 -m pip install --no-cache-dir --no-deps --no-index --no-build-isolation /tmp/source \
    && rm -r /tmp/source /tmp/lock \
    && useradd --create-home --uid 10001 auditor \
    && install -d -m 1777 /out /cache

# /cache, not the home folder, so that `docker run --user` works with any id.
ENV OUT_DIR=/out JOBRUNNER_CACHE=/cache
USER auditor
WORKDIR /home/auditor
# No shell in between, so `docker stop` reaches the runner, which saves before it exits.
ENTRYPOINT ["jobrunner"]
CMD ["run", "flashoptim"]
