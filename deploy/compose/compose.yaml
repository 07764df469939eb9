# agentflow on one machine, with PostgreSQL, Redis and a TLS proxy. See ../README.md.
name: agentflow

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-servers: &servers
  postgres: {condition: service_healthy}
  redis: {condition: service_healthy}

x-agentflow: &agentflow
  <<: *service
  image: agentflow:local
  # The name is nobody's in any registry: `docker compose build` makes it.
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  env_file: .env
  environment:
    DATABASE_URL: postgresql://agentflow:${POSTGRES_PASSWORD:?set it in .env}@postgres/agentflow
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis/0
    AGENTFLOW_MASTER_KEY: ${AGENTFLOW_MASTER_KEY:?set it in .env}
    AGENTFLOW_URL: https://${DOMAIN:?set it in .env}
    AGENTFLOW_TRUSTED_PROXIES: &front ${PROXY_SUBNET:-172.30.77.0/28}
  volumes:
    - home:/var/lib/agentflow
    - witness:/var/lib/agentflow-witness
    - ./workflows:/srv/agentflow:ro
  networks: [default, data]
  depends_on:
    <<: *servers
    migrate: {condition: service_completed_successfully}

x-checked: &checked
  interval: 15s
  timeout: 10s
  start_period: 60s

services:
  migrate:
    <<: *agentflow
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [migrate]
    restart: "no"
    depends_on: *servers

  web:
    <<: *agentflow
    command: [web, --host, 0.0.0.0]
    networks: [front, data]
    stop_grace_period: 30s
    healthcheck:
      <<: *checked
      test: [CMD, python, /opt/agentflow/healthy.py, web]

  worker:
    <<: *agentflow
    command: [worker]
    # Longer than the longest timeout of a step or an action, by default 10 minutes. A killed call may be in doubt.
    stop_grace_period: 11m
    healthcheck:
      <<: *checked
      test: [CMD, python, /opt/agentflow/healthy.py, worker]

  scheduler:
    <<: *agentflow
    command: [scheduler]
    stop_grace_period: 30s
    healthcheck:
      <<: *checked
      test: [CMD, python, /opt/agentflow/healthy.py, scheduler]

  # For `docker compose run --rm cli COMMAND`. It waits for no migration, so that it can restore.
  cli:
    <<: *agentflow
    profiles: [cli]
    command: [doctor]
    restart: "no"
    depends_on: *servers

  postgres:
    <<: *service
    image: pgvector/pgvector:pg18-trixie
    # Each process of agentflow uses up to 16.
    command: [postgres, -c, max_connections=200, -c, jit=off]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql
      - ./owner.sql:/docker-entrypoint-initdb.d/owner.sql:ro
    networks: [data]
    shm_size: 256m
    stop_grace_period: 2m
    healthcheck:
      <<: *checked
      # By network, on which it does not listen while it is being set up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, agentflow]

  redis:
    <<: *service
    image: redis:8-alpine
    user: redis
    read_only: true
    cap_drop: [ALL]
    # It keeps nothing: losing every message loses no work. The password stays off its command line.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass $$REDISCLI_AUTH
        save ""
        END
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    networks: [data]
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  proxy:
    <<: *service
    image: caddy:2-alpine
    read_only: true
    cap_drop: [ALL]
    cap_add: [NET_BIND_SERVICE]
    environment:
      DOMAIN: ${DOMAIN:?set it in .env}
    ports: ["80:80", "443:443", "443:443/udp"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    tmpfs: [/config]
    networks: [front]
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      <<: *checked
      test: [CMD, nc, -z, 127.0.0.1, "443"]

networks:
  # Only the proxy and the web server are on it, so forwarded headers are believed from all of it.
  front:
    ipam:
      config: [{subnet: *front}]
  data:
    internal: true

volumes:
  database:
  # It remembers what a restored database has forgotten. Never roll it back, and never remove it with `down -v`.
  witness:
  home:
  certificates:
