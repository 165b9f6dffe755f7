"""Opens the exports that watch turns as they are written."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from antiphon.errors import ConfigError
from antiphon.settings import TraceSettings
from antiphon.trace.record import Record


@contextmanager
def open_observers(settings: TraceSettings) -> Iterator[list[Callable[[Record], None]]]:
    if settings.otlp_endpoint is None:
        yield []
        return
    try:
        from antiphon_app.exports.otlp import OtlpExport
    except ImportError:
        raise ConfigError(
            "traces.otlp_endpoint needs OpenTelemetry; pip install '.[otel]' in the clone"
        ) from None
    with closing(OtlpExport(settings.otlp_endpoint, settings.text)) as export:
        yield [export.observe]
