# Set POSTGRES_PASSWORD (letters and digits) and GRASPD_TOKEN in .env. docs/how-to/deploy.md has the steps.

x-worker: &worker
  command: [worker, /study/study.yaml, --wait, 5m]
  environment:
    GRASPD_URL: http://coordinator:8750
    GRASPD_TOKEN: ${GRASPD_TOKEN:?set GRASPD_TOKEN in .env}
  volumes:
    - ${STUDY_DIR:-./examples/digits}:/study:ro
    - trials:/data # shared, so that any worker finds a trial's checkpoint
  depends_on:
    coordinator:
      condition: service_healthy
  init: true
  restart: on-failure:5
  stop_grace_period: 30s

services:
  postgres:
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: graspd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, graspd]
      interval: 2s
      retries: 30
    restart: unless-stopped

  coordinator:
    build: .
    command: [serve, --host, 0.0.0.0, --port, "8750"]
    environment:
      GRASPD_DB: postgresql://graspd:${POSTGRES_PASSWORD}@postgres:5432/graspd
      GRASPD_TOKEN: ${GRASPD_TOKEN:?set GRASPD_TOKEN in .env}
    ports:
      - 127.0.0.1:8750:8750
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8750/healthz?ready=true').raise_for_status()"]
      interval: 5s
      retries: 12
    restart: unless-stopped
    stop_grace_period: 30s

  worker:
    <<: *worker
    build: .

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args:
        BASE: ${GPU_BASE:-pytorch/pytorch}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  database:
  trials:
