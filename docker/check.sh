#!/usr/bin/env bash
# Builds both images with no Docker engine, and certifies the example with the API in one and a worker in the
# other. It needs root, buildah, debootstrap, redis-server and 30 GB. Arguments go to `buildah bud`.
set -euo pipefail
cd "$(dirname "$0")/.."
WORK=${WORK:-$PWD/build/images} PORT=${PORT:-8765} REDIS_PORT=${REDIS_PORT:-8766}
mkdir -p "$WORK"
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker
box() { buildah --root "$WORK/storage" --runroot "$WORK/run" --storage-driver vfs "$@"; }

# Debian 12 has the same Python as the Dockerfile's base, and stands in for it.
base=docker.io/library/$(awk '$1 == "FROM" { print $2; exit }' Dockerfile)
if ! box inspect --type image "$base" >/dev/null 2>&1; then
  [ -d "$WORK/base" ] || debootstrap --variant=minbase \
    --include=ca-certificates,libpython3-dev,python-is-python3,python3-venv bookworm "$WORK/base"
  rm -rf "$WORK"/base/var/{cache/apt/archives/*.deb,lib/apt/lists/*_*} "$WORK"/base/usr/share/{doc,locale,man}/*
  cp /etc/ssl/certs/ca-certificates.crt "$WORK/base/etc/ssl/certs/"
  printf '[global]\nno-index = true\nfind-links = /wheels\n' >"$WORK/base/etc/pip.conf"
  empty=$(box from scratch)
  box add --quiet "$empty" "$WORK/base" /
  box config --env PATH=/usr/sbin:/usr/bin --env SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt "$empty"
  box commit --quiet --rm "$empty" "$base"
fi
.venv/bin/pip wheel --quiet --wheel-dir "$WORK/wheels" --find-links "$WORK/wheels" --constraint constraints.txt . hatchling

for target in api worker; do
  box bud --pull-never --target $target --tag certmatch-$target --volume "$WORK/wheels:/wheels:ro" "$@" .
done
box images

end() { pkill -TERM -P $$ || true; wait; box rm --all >/dev/null; }
trap end EXIT
api=$(box from --pull-never certmatch-api) worker=$(box from --pull-never certmatch-worker)
start() {  # the hub is out of reach, so the backbone must be in the image
  exec buildah --root "$WORK/storage" --runroot "$WORK/run" --storage-driver vfs run --env HF_HUB_OFFLINE=1 \
    --env CERTMATCH_REDIS_URL="redis://127.0.0.1:$REDIS_PORT/0" "$1" certmatch "${@:2}"
}
redis-server --port "$REDIS_PORT" --bind 127.0.0.1 --save '' >/dev/null &
start "$api" serve --port "$PORT" 2>"$WORK/api.log" &
start "$worker" worker --queue keypoints 2>"$WORK/worker.log" &
curl --silent --fail --retry 150 --retry-delay 2 --retry-all-errors "http://127.0.0.1:$PORT/readyz"
.venv/bin/certmatch certify --url "http://127.0.0.1:$PORT" examples/motorcycle/{left.jpg,left.json,right.jpg,right.json}
job=$(curl --silent "http://127.0.0.1:$PORT/v1/jobs" | grep -o '[0-9a-f]\{32\}' | head -n 1)
curl --silent --fail --output "$WORK/overlay.png" "http://127.0.0.1:$PORT/v1/jobs/$job/overlay.png"
(start "$worker" worker --check)
echo "both images work"
