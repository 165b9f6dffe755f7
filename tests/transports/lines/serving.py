"""A server with every line open, whose calls and events a test can reach."""

from contextlib import asynccontextmanager
from dataclasses import replace

from antiphon_app.calls.program import Program
from antiphon_app.transports.telephones import telephone_ports
from tests.server.clients import free_port
from tests.support.server import running_server
from tests.support.voices import loudness_model
from tests.transports.lines import phones


@asynccontextmanager
async def switchboard(*overrides):
    ports = {"sip": phones.free_udp_port(), "audiosocket": free_port()}
    given = [
        *phones.TWILIO,
        *(f"{name}.port={port}" for name, port in ports.items()),
        "turn.echo_guard=false",
    ]
    async with running_server(*given, *overrides, speech_probability=loudness_model) as server:
        server.ports, server.told = ports, []
        program = Program(listeners=[lambda event, call: server.told.append((event, call))])
        server.admission.runtime = replace(server.admission.runtime, program=program)
        server.seen = lambda kind: [event for event, _ in server.told if isinstance(event, kind)]
        server.call = lambda: server.told[-1][1]
        async with telephone_ports(server.admission):
            yield server


def calling(server, line, **options):
    kinds = {
        "twilio": phones.TwilioPhone,
        "audiosocket": phones.AsteriskPhone,
        "sip": phones.SipPhone,
        "webrtc": phones.WebRtcPhone,
    }
    return kinds[line]().calling(server.ports.get(line, server.port), **options)
