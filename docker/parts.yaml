# The services that compose.yaml and cluster.yaml are made of.
services:
  node:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 15s
    environment:
      SYNCFLOW_HTTP_TOKEN: ${SYNCFLOW_HTTP_TOKEN:?set the token that the API asks for}
      SYNCFLOW_SECRET_KEY: ${SYNCFLOW_SECRET_KEY:?set the key that encrypts stored credentials}
      SYNCFLOW_DATABASE_URL: postgres://syncflow:${CONTROL_PASSWORD:?set the control database's password}@control/syncflow
      SYNCFLOW_NATS_URL: nats://syncflow:${NATS_PASSWORD:?set the broker's password}@nats:4222
      SYNCFLOW_KAFKA_ENABLED: ${SYNCFLOW_KAFKA_ENABLED:-false}
      SYNCFLOW_KAFKA_BROKERS: kafka:9092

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
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30

  # One broker without authentication, which only the other containers can reach.
  kafka:
    image: apache/kafka:3.9.1
    profiles: [kafka]
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 10s
      retries: 12
