# Run ./configure first, which writes .env. See docs/operating.md.
name: rimscreen

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # the default driver never rotates
  networks: [inside]

x-rimscreen: &rimscreen
  <<: *confined
  build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
  init: true
  read_only: true
  volumes: ["scratch:/scratch"]
  stop_grace_period: 30s
  environment: &settings
    RIMSCREEN_URL: &url ${RIMSCREEN_URL:?run deploy/configure}
    RIMSCREEN_PROXIES: "1"
    RIMSCREEN_DATABASE_URL: postgresql://rimscreen:${POSTGRES_PASSWORD:?run deploy/configure}@postgres:5432/rimscreen
    RIMSCREEN_BROKER_URL: redis://:${REDIS_PASSWORD:?run deploy/configure}@redis:6379/0
    RIMSCREEN_S3_URL: http://rimscreen:${OBJECTS_PASSWORD:?run deploy/configure}@objects:9000/rimscreen
    RIMSCREEN_METRICS_TOKEN: ${RIMSCREEN_METRICS_TOKEN:-}
    RIMSCREEN_PREVALENCE: ${RIMSCREEN_PREVALENCE:-}
  depends_on: &stores
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    objects: {condition: service_healthy}

x-running: &running
  <<: *rimscreen
  restart: unless-stopped
  depends_on:
    <<: *stores
    migrate: {condition: service_completed_successfully}

x-timing: &timing
  interval: 30s
  timeout: 30s
  start_period: 60s

x-worker: &worker
  <<: *running
  command: [worker]
  networks: [inside, outgoing]
  healthcheck:
    <<: *timing
    test: [CMD, rimscreen, health, --worker]

services:
  proxy:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile, target: proxy}
    restart: unless-stopped
    stop_grace_period: 30s
    cap_add: [NET_BIND_SERVICE]
    networks: [outside, front]
    ports: ["80:80", "443:443", "443:443/udp"]
    volumes: ["certificates:/caddy"]
    environment:
      RIMSCREEN_URL: *url
      RIMSCREEN_HOST: ${RIMSCREEN_HOST:-localhost}
      RIMSCREEN_TLS: ${RIMSCREEN_TLS:?run deploy/configure}
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:2020"]

  web:
    <<: *running
    command: [web, --host, 0.0.0.0]
    networks: [front, inside, outgoing]
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]

  # For cameras and archives. Its port is open only with COMPOSE_PROFILES=dicom.
  dicom:
    <<: *running
    profiles: [dicom]
    command: [dicom, --host, 0.0.0.0]
    networks: [outside, inside]
    ports: ["${DICOM_PORT:-11112}:11112"]
    volumes: ["scratch:/scratch", "./dicom-tls:/tls:ro"]
    environment:
      <<: *settings
      RIMSCREEN_DICOM_CERTIFICATE: ${RIMSCREEN_DICOM_CERTIFICATE:-}
      RIMSCREEN_DICOM_KEY: ${RIMSCREEN_DICOM_KEY:-}
      RIMSCREEN_DICOM_CLIENT_CA: ${RIMSCREEN_DICOM_CLIENT_CA:-}
    healthcheck:
      <<: *timing
      test: [CMD, rimscreen, health, --dicom]

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: .., dockerfile: deploy/Dockerfile, target: gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  migrate:
    <<: *rimscreen
    command: [migrate]

  # For any other command: docker compose run --rm cli user add NAME --role admin
  cli:
    <<: *rimscreen
    networks: [inside, outgoing]
    profiles: [cli]
    command: [--help]

  postgres:
    <<: *confined
    image: postgres:18
    user: postgres
    restart: unless-stopped
    stop_grace_period: 60s
    shm_size: 1gb
    # By default, an error's entry holds its statement and the row's values.
    command: >-
      postgres -c log_error_verbosity=terse -c log_min_error_statement=panic
      -c shared_buffers=1GB -c max_connections=300
    volumes: ["database:/var/lib/postgresql"]
    environment:
      POSTGRES_USER: rimscreen
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/configure}
    healthcheck:
      <<: *timing
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rimscreen]

  redis:
    <<: *confined
    image: redis:8
    user: redis
    restart: unless-stopped
    # It keeps nothing, since the database owns every job.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run deploy/configure}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/configure}
    healthcheck:
      <<: *timing
      test: [CMD, redis-cli, -e, ping]

  objects:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile, target: objects}
    restart: unless-stopped
    volumes: ["objects:/home/mambauser/data"]
    environment:
      MINIO_ROOT_USER: rimscreen
      MINIO_ROOT_PASSWORD: ${OBJECTS_PASSWORD:?run deploy/configure}
    healthcheck:
      <<: *timing
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/cluster"]

networks:
  outside:
  outgoing: # to destinations and the hospital's login
  front: {internal: true}
  inside: {internal: true}

volumes:
  certificates:
  database:
  objects:
  scratch:
