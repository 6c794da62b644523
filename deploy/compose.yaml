# One machine: Kafka, Redis, two workers and the server. From this folder:
#   docker compose run --rm --build server keys create --rights read,write,erase
#   docker compose up -d
name: mnemolog

x-mnemolog: &mnemolog
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - home:/var/lib/mnemolog # the secret key and the views
    - ./mnemolog.toml:/var/lib/mnemolog/mnemolog.toml:ro
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # An erasure waits for both of these.
      KAFKA_LOG_CLEANER_BACKOFF_MS: 1000
      KAFKA_LOG_RETENTION_CHECK_INTERVAL_MS: 5000
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 10s
      timeout: 20s
      retries: 12

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    # It is a cache. On disk, erased text would stay.
    command: [redis-server, --save, "", --appendonly, "no", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  worker:
    <<: *mnemolog
    command: [worker, --host, 0.0.0.0, --port, "8421"]
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8421/readyz')"]
      start_period: 60s

  server:
    <<: *mnemolog
    command: [serve, --host, 0.0.0.0, --port, "8420"]
    ports:
      - 127.0.0.1:8420:8420 # it speaks no TLS; put a proxy in front before you widen this
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8420/readyz')"]
      start_period: 60s

volumes:
  home:
  kafka:
