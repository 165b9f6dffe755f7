"""Sends each turn to an OpenTelemetry collector, as a trace with a child for each span."""

import logging
import os
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

import structlog
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

from antiphon.trace.record import Record
from antiphon.trace.store import TEXT_FIELDS
from antiphon_app.report.turns import as_turn

FIELDS = ("call_id", "turn", "source", "outcome", "first_audio_ms", "first_audio_source", "over_budget")
GROUPS = ("stages", "endpoint", "metrics", "setup")
TIMEOUT_S = 3  # also the longest that a dead collector delays an exit

log = structlog.get_logger()


class OtlpExport:
    def __init__(self, endpoint: str, text: bool) -> None:
        self._fields = (*FIELDS, *GROUPS, *(TEXT_FIELDS if text else ()))
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "antiphon"})
        limits = SpanLimits(max_span_attributes=512)
        self._provider = TracerProvider(resource=resource, span_limits=limits, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(_Exporter(endpoint), schedule_delay_millis=1000))
        self._tracer = self._provider.get_tracer("antiphon")

    def observe(self, record: Record) -> None:
        turn = as_turn(record)
        if (moment := turn.moment) is None:
            return
        zero = round(moment.timestamp() * 1e6) * 1000
        start, end = turn.extent_ms
        facts = {field: record.get(field) for field in self._fields} | {"request_id": turn.id}
        root = self._tracer.start_span(
            "turn", Context(), SpanKind.SERVER, _attributes(facts), start_time=zero + round(start * 1e6)
        )
        root.add_event("zero", timestamp=zero)
        if turn.first_audio_ms is not None:
            root.add_event("first_audio", timestamp=zero + round(turn.first_audio_ms * 1e6))
        if turn.outcome == "failed":
            root.set_status(StatusCode.ERROR, turn.error)
        for span in turn.spans:
            notes = span.notes | {"discarded": span.discarded, "unfinished": span.is_unfinished}
            child = self._tracer.start_span(
                span.name,
                set_span_in_context(root),
                attributes=_attributes(notes),
                start_time=zero + round(span.start_ms * 1e6),
            )
            child.end(zero + round(span.last_ms * 1e6))
        root.end(zero + round(end * 1e6))

    def close(self) -> None:
        """Sends what is left."""
        self._provider.shutdown()


class _Exporter(OTLPSpanExporter):
    """Says once that the collector is away, where the library would log every attempt with its address."""

    def __init__(self, endpoint: str) -> None:
        parts = urlsplit(endpoint)
        path = parts.path if parts.path.endswith("/v1/traces") else f"{parts.path.rstrip('/')}/v1/traces"
        super().__init__(parts._replace(path=path).geturl(), timeout=TIMEOUT_S)
        logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)
        self._host = parts.netloc.rpartition("@")[2]
        self._is_failing = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        if result is not SpanExportResult.SUCCESS and not self._is_failing:
            log.warning(f"{self._host} is not taking spans; traces.otlp_endpoint should be an OTLP/HTTP port")
        self._is_failing = result is not SpanExportResult.SUCCESS
        return result


def _attributes(values: Mapping[str, object], prefix: str = "antiphon") -> dict[str, str | float]:
    flat: dict[str, str | float] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat |= _attributes(value, f"{prefix}.{name}")
        elif isinstance(value, str | list):
            text = value if isinstance(value, str) else ",".join(map(str, value))
            flat[f"{prefix}.{name}"] = text.encode(errors="replace").decode()  # or protobuf drops the batch
        elif isinstance(value, int | float):
            flat[f"{prefix}.{name}"] = value
    return flat
