name: certmatch

x-service: &service
  restart: unless-stopped
  init: true
  depends_on:
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *service
  build: {context: ., target: worker}
  command: [worker]
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, certmatch, worker, --check]
    interval: 30s
    timeout: 15s
    start_period: 10m

services:
  api:
    <<: *service
    build: {context: ., target: api}
    environment:
      CERTMATCH_REDIS_URL: &redis redis://redis:6379/0
      CERTMATCH_API_KEYS: ${CERTMATCH_API_KEYS:?set CERTMATCH_API_KEYS to one or more secret keys}
      CERTMATCH_KEY_OWNERS: ${CERTMATCH_KEY_OWNERS:-}
      CERTMATCH_METRICS_KEY: ${CERTMATCH_METRICS_KEY:-}
      CERTMATCH_WEBHOOK_URLS: ${CERTMATCH_WEBHOOK_URLS:-}
      CERTMATCH_WEBHOOK_SECRET: ${CERTMATCH_WEBHOOK_SECRET:-}
    ports: ["${CERTMATCH_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
      interval: 10s

  worker:
    <<: *worker
    environment: {CERTMATCH_REDIS_URL: *redis, CERTMATCH_DEVICE: cpu}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    environment: {CERTMATCH_REDIS_URL: *redis, CERTMATCH_DEVICE: cuda}
    deploy:
      # They share the card, which stays busy while one of them decodes or reports.
      replicas: ${CERTMATCH_GPU_WORKERS:-3}
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  redis:
    image: redis:7-alpine
    user: redis
    restart: unless-stopped
    # A job is on disk before its 202 goes out.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  redis:
