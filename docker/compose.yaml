# One SyncFlow node with its control database and broker. The four variables come from the environment or docker/.env.
# The two passwords become part of a URL: use letters and digits, as `openssl rand -hex 24` gives.
name: syncflow

services:
  syncflow:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 15s
    ports:
      - 127.0.0.1:8080:8080
    environment:
      SYNCFLOW_HTTP_TOKEN: ${SYNCFLOW_HTTP_TOKEN:?set the token that the API asks for}
      SYNCFLOW_SECRET_KEY: ${SYNCFLOW_SECRET_KEY:?set the key that encrypts stored credentials}
      SYNCFLOW_DATABASE_URL: postgres://syncflow:${CONTROL_PASSWORD:?set the control database's password}@control/syncflow
      SYNCFLOW_NATS_URL: nats://syncflow:${NATS_PASSWORD:?set the broker's password}@nats:4222
    volumes:
      - syncflow:/data
    depends_on:
      control:
        condition: service_healthy
      nats:
        condition: service_healthy

  control:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: syncflow
      POSTGRES_PASSWORD: ${CONTROL_PASSWORD}
    volumes:
      - control:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=syncflow]
      interval: 2s
      retries: 30

  nats:
    image: nats:2-alpine
    restart: unless-stopped
    command: [--jetstream, --store_dir=/data, --http_port=8222, --user=syncflow, "--pass=${NATS_PASSWORD}"]
    volumes:
      - nats:/data
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30

volumes:
  syncflow:
  control:
  nats:
