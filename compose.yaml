# A team's hub. docs/guides/running-a-server.md says what to put in .env.
name: caucus

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  proxy:
    <<: *service
    image: caddy:2
    ports: ["80:80", "443:443"]
    environment:
      CAUCUS_DOMAIN: ${CAUCUS_DOMAIN:?put the hub's host name in .env}
    volumes:
      - ./deploy/Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    networks: [front]
    depends_on: [hub]

  hub:
    <<: *service
    build: .
    command: [caucus, manage, serve, --host, 0.0.0.0, --workers, "${CAUCUS_WORKERS:-2}"]
    env_file: .env
    environment:
      CAUCUS_PUBLIC_URL: https://${CAUCUS_DOMAIN}
      # Docker picks the proxy's address from these. The hub publishes no port, so nothing else calls it.
      CAUCUS_TRUSTED_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
      DATABASE_URL: postgres://caucus@postgres:5432/caucus
      # Apart from the URL, where some characters would need escaping.
      PGPASSWORD: ${CAUCUS_DATABASE_PASSWORD}
      REDIS_URL: redis://:${CAUCUS_REDIS_PASSWORD}@redis:6379
    volumes: ["hub:/data"]
    cap_drop: [ALL]
    networks: [front, back]
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_started

  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: caucus
      POSTGRES_PASSWORD: ${CAUCUS_DATABASE_PASSWORD:?put a password in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    networks: [back]
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on a Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, caucus]
      interval: 3s
      start_period: 60s

  redis:
    <<: *service
    image: redis:7
    # PostgreSQL is the record, so this stores nothing.
    command: [redis-server, --save, "", --requirepass, "${CAUCUS_REDIS_PASSWORD:?put letters and digits in .env}"]
    networks: [back]

networks:
  front:
  back:
    internal: true

volumes:
  certificates:
  hub:
  postgres:
