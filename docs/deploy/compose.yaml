# The demo's shop, to try on one machine. Its ports are open to that machine only.
#
#   export AMENDS_API_TOKEN=$(openssl rand -hex 16)
#   docker compose up --build --detach
#   docker compose exec reserve reserve stock set teapot 100
#   curl localhost:8470/orders -H "Authorization: Bearer $AMENDS_API_TOKEN" -d '{"product":"teapot","amount":2}'
#   docker compose logs worker    # has the token for http://localhost:8472/
name: amends

x-program: &program
  build: ../..
  restart: unless-stopped

x-postgres: &postgres
  image: postgres:17
  restart: unless-stopped
  environment:
    POSTGRES_USER: amends
    POSTGRES_PASSWORD: amends
  healthcheck:
    # Over TCP, since the image first runs a temporary server on a socket.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=amends]
    interval: 2s
    retries: 30

services:
  reserve:
    <<: *program
    command: [reserve, serve]
    environment:
      AMENDS_DATABASE_URL: postgres://amends:amends@reserve-db/amends
      AMENDS_REDIS_URL: redis://redis:6379
      AMENDS_API_TOKEN: ${AMENDS_API_TOKEN:?set it to 16 random characters or more}
    ports: ["127.0.0.1:8470:8080"]
    depends_on:
      reserve-db: {condition: service_healthy}
      redis: {condition: service_started}

  sell:
    <<: *program
    command: [sell, serve]
    environment:
      AMENDS_DATABASE_URL: postgres://amends:amends@sell-db/amends
      AMENDS_REDIS_URL: redis://redis:6379
    depends_on:
      sell-db: {condition: service_healthy}
      redis: {condition: service_started}

  worker:
    <<: *program
    command: [worker, run]
    environment:
      AMENDS_DATABASE_URL: postgres://amends:amends@reserve-db/amends
      AMENDS_REDIS_URL: redis://redis:6379
      AMENDS_PEERS: sell=postgres://amends:amends@sell-db/amends
    ports: ["127.0.0.1:8472:8080"]
    depends_on: [reserve]

  reserve-db:
    <<: *postgres
    volumes: ["reserve-db:/var/lib/postgresql/data"]

  sell-db:
    <<: *postgres
    volumes: ["sell-db:/var/lib/postgresql/data"]

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, ""] # It holds nothing that matters.

volumes:
  reserve-db:
  sell-db:
