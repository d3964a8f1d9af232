# Two images: `--target api`, which has no torch, and the last, for workers and for the embedded service.
# In each our own code comes last, so that a change to it reinstalls nothing else.

FROM python:3.11-slim AS base
ENV PATH=/opt/certmatch/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/certmatch \
    && useradd --create-home --uid 1000 certmatch \
    && install -d -o certmatch /home/certmatch/.cache /home/certmatch/data
WORKDIR /home/certmatch
ENV CERTMATCH_DATA_DIR=/home/certmatch/data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
ENTRYPOINT ["certmatch"]
CMD ["serve", "--host", "0.0.0.0"]

FROM base AS lists
COPY pyproject.toml constraints.txt docker/requirements.py /lists/
RUN cd /lists && python requirements.py api > api.txt && python requirements.py worker > worker.txt

FROM base AS wheel
COPY . /src
RUN pip wheel --no-deps --wheel-dir /wheel /src

FROM base AS api-libraries
COPY --from=lists /lists/api.txt /lists/constraints.txt /lists/
RUN pip install --constraint /lists/constraints.txt --requirement /lists/api.txt \
    && find /opt/certmatch -type d -name tests -prune -exec rm -r {} +

FROM api-libraries AS api
COPY --from=wheel /wheel /wheel
RUN pip install --no-deps /wheel/*.whl
USER certmatch

FROM api-libraries AS backbone
COPY models/certmatch_models/catalogue/backbones.py /fetch/
RUN cd /fetch && HF_HUB_CACHE=/fetch/hub python -c "from backbones import *; \
checked_hash(DEFAULT_BACKBONE, backbone_folder(DEFAULT_BACKBONE), backbone_spec(DEFAULT_BACKBONE).pin.file_hash)"

FROM api-libraries AS worker
# On a GPU, torch runs some products through Triton, which compiles its launchers at run time.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -r /var/lib/apt/lists/*
COPY --from=lists /lists/worker.txt /lists/
RUN pip install --constraint /lists/constraints.txt --requirement /lists/worker.txt
COPY --from=backbone --chown=certmatch /fetch/hub /home/certmatch/.cache/huggingface/hub
COPY --from=wheel /wheel /wheel
RUN pip install --no-deps /wheel/*.whl && chown certmatch /home/certmatch/.cache/huggingface
USER certmatch
