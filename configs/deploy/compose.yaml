# Two gateways behind HAProxy, with their language model in vLLM on an NVIDIA GPU.
#   ANTIPHON_KEY=CHOOSE-ONE docker compose -f configs/deploy/compose.yaml up --build
name: antiphon

x-gateway: &gateway
  build:
    context: ../..
    dockerfile: configs/deploy/Dockerfile
  command: [serve, --config, vllm]
  environment:
    ANTIPHON_SERVER__API_KEY: ${ANTIPHON_KEY:?set it to the key that callers must send}
    ANTIPHON_SERVER__ALLOWED_ORIGINS: ${ANTIPHON_ORIGINS:-}
    ANTIPHON_SERVER__DRAIN_S: "60"
    ANTIPHON_LLM__BASE_URL: http://vllm:8000/v1
  stop_grace_period: 65s
  cpus: 2  # thread counts and server.max_calls follow this
  volumes:
    - traces:/traces  # shared, so that the viewer shows every call from either gateway
  depends_on:
    vllm:
      condition: service_healthy
  restart: unless-stopped

services:
  gateway-1: *gateway
  gateway-2: *gateway

  haproxy:
    image: haproxy:2.8
    ports:
      - 127.0.0.1:8765:8765  # open it wider once haproxy.cfg has TLS_PEM
    environment:
      LISTEN: :8765
      GATEWAY_1: gateway-1:8765
      GATEWAY_2: gateway-2:8765
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    restart: unless-stopped

  vllm:
    image: vllm/vllm-openai:v0.32.0
    entrypoint: [vllm, serve]
    command:
      - Qwen/Qwen3-4B-Instruct-2507
      - --max-model-len=8192
      - --enable-auto-tool-choice
      - --tool-call-parser=hermes
    shm_size: 2gb
    volumes:
      - weights:/root/.cache/huggingface
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 15m
    restart: unless-stopped

volumes:
  traces:
  weights:
