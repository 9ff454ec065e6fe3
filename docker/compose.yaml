# One SyncFlow node with its control database and broker. The four variables come from the environment or docker/.env.
# The two passwords become part of a URL: use letters and digits, as `openssl rand -hex 24` gives.
name: syncflow

services:
  syncflow:
    extends: { file: parts.yaml, service: node }
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - syncflow:/data
    depends_on:
      control:
        condition: service_healthy
      nats:
        condition: service_healthy
      kafka:
        condition: service_healthy
        required: false

  control:
    extends: { file: parts.yaml, service: control }

  nats:
    extends: { file: parts.yaml, service: nats }
    volumes:
      - nats:/data

  kafka:
    extends: { file: parts.yaml, service: kafka }

volumes:
  syncflow:
  control:
  nats:
  kafka:
