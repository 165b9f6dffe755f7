import asyncio
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from structlog.testing import capture_logs

from antiphon.config import load_settings
from antiphon.errors import ConfigError
from antiphon.settings import TraceSettings
from antiphon_app.exports.observers import open_observers
from antiphon_app.exports.otlp import OtlpExport
from tests.report.records import record, spoken_turn
from tests.support.server import running_server

TIMED = {"time": "2025-01-01T00:00:00Z"}


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        self.send_response(200 if self.path == "/v1/traces" else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def received(collector):
    resources = [
        r for body in collector.bodies for r in ExportTraceServiceRequest.FromString(body).resource_spans
    ]
    return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]


@pytest.mark.virtual
@pytest.mark.parametrize("text", [True, False])
async def test_a_turn_arrives_as_one_trace_with_text_only_if_allowed(collector, text):
    turn = await spoken_turn()
    with closing(OtlpExport(collector.url, text)) as export:
        export.observe(turn)
    *children, root = received(collector)
    facts = {each.key: each.value for each in root.attributes}
    assert facts["antiphon.first_audio_ms"].double_value == turn["first_audio_ms"]
    assert facts["antiphon.request_id"].string_value == f"{turn['call_id']}-1"
    assert {(child.trace_id, child.parent_span_id) for child in children} == {(root.trace_id, root.span_id)}
    zero = root.events[0].time_unix_nano
    times = [
        (c.name, (c.start_time_unix_nano - zero) / 1e6, (c.end_time_unix_nano - zero) / 1e6) for c in children
    ]
    assert times == [(span["name"], span["start_ms"], span["end_ms"]) for span in turn["spans"]]
    for words in (turn["transcript"], turn["reply"]):
        assert (words.encode() in b"".join(collector.bodies)) == text


async def test_the_server_sends_what_is_left_as_it_stops(collector):
    async with running_server(f"traces.otlp_endpoint={collector.url}/v1/traces") as server:
        fields = TIMED | {"error": "it broke", "transcript": "\ud83d"}
        server.admission.runtime.traces.write(record(outcome="failed", fields=fields))
        await asyncio.sleep(0)
    [span] = received(collector)
    assert (span.status.code, span.status.message) == (span.status.STATUS_CODE_ERROR, "it broke")


def test_a_refusing_collector_is_reported_once_without_credentials(collector, caplog):
    with (
        capture_logs() as logs,
        closing(OtlpExport(collector.url.replace("//", "//me:secret@") + "/x", True)) as export,
    ):
        for turn in range(600):  # more than a batch
            export.observe(record(turn, fields=TIMED))
    [entry] = logs
    assert len(collector.bodies) > 1
    assert "traces.otlp_endpoint" in entry["event"]
    assert "secret" not in entry["event"] + caplog.text


def test_without_the_extra_the_error_names_it(monkeypatch, collector):
    monkeypatch.delitem(sys.modules, "antiphon_app.exports.otlp")
    monkeypatch.setitem(sys.modules, "opentelemetry.context", None)
    with (
        pytest.raises(ConfigError, match=r"\.\[otel\]"),
        open_observers(TraceSettings(otlp_endpoint=collector.url)),
    ):
        pass


def test_an_endpoint_must_be_an_http_address():
    with pytest.raises(ConfigError, match=r"traces\.otlp_endpoint should be an address"):
        load_settings(overrides=["traces.otlp_endpoint=4318"], environ={})
