# Three SyncFlow nodes, three JetStream servers and one control database. It takes the variables of compose.yaml.
name: syncflow-cluster

x-node: &node
  extends: { file: parts.yaml, service: node }
  depends_on:
    control: { condition: service_healthy }
    nats-1: { condition: service_healthy }
    nats-2: { condition: service_healthy }
    nats-3: { condition: service_healthy }
    kafka: { condition: service_healthy, required: false }

x-queue: &queue
  SYNCFLOW_NATS_URL: nats://syncflow:${NATS_PASSWORD}@nats-1:4222,nats://syncflow:${NATS_PASSWORD}@nats-2:4222,nats://syncflow:${NATS_PASSWORD}@nats-3:4222
  SYNCFLOW_NATS_REPLICAS: 3

x-nats: &nats
  extends: { file: parts.yaml, service: nats }
  command: [--config, /etc/nats/cluster.conf, --user=syncflow, "--pass=${NATS_PASSWORD}"]
  configs: [{ source: nats, target: /etc/nats/cluster.conf }]

services:
  node-a:
    <<: *node
    environment: { <<: *queue, SYNCFLOW_NODE_ID: a }
    ports: ["127.0.0.1:8080:8080"]

  node-b:
    <<: *node
    environment: { <<: *queue, SYNCFLOW_NODE_ID: b }
    ports: ["127.0.0.1:8081:8080"]

  node-c:
    <<: *node
    environment: { <<: *queue, SYNCFLOW_NODE_ID: c }
    ports: ["127.0.0.1:8082:8080"]

  nats-1:
    <<: *nats
    environment: { SERVER_NAME: nats-1 }
    volumes: ["nats-1:/data"]

  nats-2:
    <<: *nats
    environment: { SERVER_NAME: nats-2 }
    volumes: ["nats-2:/data"]

  nats-3:
    <<: *nats
    environment: { SERVER_NAME: nats-3 }
    volumes: ["nats-3:/data"]

  control:
    extends: { file: parts.yaml, service: control }

  kafka:
    extends: { file: parts.yaml, service: kafka }

configs:
  nats:
    content: |
      server_name: $$SERVER_NAME
      http_port: 8222
      jetstream { store_dir: /data }
      cluster {
        name: syncflow
        port: 6222
        authorization { user: route, password: "${NATS_PASSWORD}" }
        routes: [
          "nats://route:${NATS_PASSWORD}@nats-1:6222"
          "nats://route:${NATS_PASSWORD}@nats-2:6222"
          "nats://route:${NATS_PASSWORD}@nats-3:6222"
        ]
      }

volumes:
  control:
  nats-1:
  nats-2:
  nats-3:
  kafka:
