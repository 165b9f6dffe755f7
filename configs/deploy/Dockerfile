# A gateway that hears and speaks on the CPU. From the top of the repository:
#   docker build -f configs/deploy/Dockerfile -t antiphon .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY pipeline pipeline
COPY app app
COPY configs configs
# Such as [otel,mcp].
ARG EXTRAS=""
RUN python -m venv /opt/antiphon && /opt/antiphon/bin/pip install --no-cache-dir ".${EXTRAS}"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home antiphon && install -d -o antiphon /models /traces
COPY --from=build /opt/antiphon /opt/antiphon
ENV PATH=/opt/antiphon/bin:$PATH \
    ANTIPHON_MODELS__DIR=/models \
    ANTIPHON_TRACES__DIR=/traces \
    ANTIPHON_LOG__FORMAT=json
USER 10001

# The models that this profile needs go into the image, so that a new gateway downloads nothing.
ARG PROFILE=vllm
RUN antiphon models pull --config "$PROFILE"

# `docker stop` waits 10 s. It will not start without ANTIPHON_SERVER__API_KEY.
ENV ANTIPHON_SERVER__HOST=0.0.0.0 \
    ANTIPHON_SERVER__DRAIN_S=8
EXPOSE 8765
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8765/healthz', timeout=5)"]
ENTRYPOINT ["antiphon"]
CMD ["serve"]
