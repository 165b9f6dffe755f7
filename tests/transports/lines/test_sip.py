"""SIP, with aiosipua at the other end, and with SIPp and the baresip softphone."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from aiosipua import SipResponse, negotiate_sdp
from aiosipua.transport import UdpSipTransport

from antiphon import AntiphonError, Assistant, CallEnded
from antiphon.audio.files import read_audio
from antiphon.audio.pcm import CALL_RATE, to_wav
from tests.server.clients import eventually, free_port
from tests.support.engine_server import chat, engine_server, tool_call, transcription
from tests.support.programs import needed, running
from tests.support.server import remote_settings
from tests.support.voices import hum
from tests.transports.lines.phones import SipPhone, free_udp_port
from tests.transports.lines.serving import calling, switchboard
from tests.web.chromium import record

RECEPTIONIST = Path(__file__).parents[3] / "examples/receptionist/app.py"


async def test_an_unknown_codec_and_a_full_server_are_refused():
    async with switchboard("server.max_calls=1") as server:
        with pytest.raises(RuntimeError, match="488"):
            async with calling(server, "sip", payload_type=18, codec="G729"):
                pass
        async with calling(server, "sip", payload_type=8, codec="PCMA") as phone:
            with pytest.raises(RuntimeError, match="486"):
                async with calling(server, "sip"):
                    pass
            phone.microphone.say(hum(0.8, rate=CALL_RATE))
            await phone.hears()
        await eventually(lambda: not server.admission.calls)
    assert server.call().metadata == {"from": "+15550100", "to": "desk"}


async def test_an_address_that_is_not_allowed_gets_no_answer():
    async with switchboard("sip.allowed=198.51.100.0/24") as server:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(1), calling(server, "sip"):
                pass
        assert not server.told


async def test_keys_are_sent_and_only_the_program_can_transfer():
    async with switchboard() as server, calling(server, "sip") as phone:
        asked, outcomes = [], [486, 200]
        phone.uas.on_refer = lambda _, target: (
            asked.append(target),
            phone.uac._send_in_dialog(
                phone.call.dialog, "NOTIFY", phone.call.remote_addr, body=f"SIP/2.0 {outcomes.pop(0)} X",
                content_type="message/sipfrag", extra_headers={"Event": "refer"},
            ),
        )  # fmt: skip
        await eventually(lambda: server.told)
        phone.uac.send_refer(phone.call.dialog, "sip:premium@127.0.0.1", phone.call.remote_addr)
        await server.call().send_keys("11#")
        assert [key for key, _ in dict.fromkeys((one["key"], one["at"]) for one in phone.events)] == list(
            "11#"
        )
        with pytest.raises(AntiphonError, match="486"):
            await server.call().transfer("sip:busy@example.com")
        await server.call().transfer("200")
        await asyncio.wait_for(phone.is_over.wait(), 60)
    assert [target.partition("@")[0] for target in asked] == ["sip:busy", "sip:200"]
    assert server.seen(CallEnded)[0].reason == "transferred"


async def test_it_registers_with_its_password_and_lets_its_server_in():
    pbx, seen = UdpSipTransport(local_addr=("127.0.0.1", free_udp_port())), []

    def answer(request, _):
        seen.append(proof := request.get_header("authorization"))
        response = SipResponse(status_code=200 if proof else 401, reason_phrase="X")
        for name in ("Via", "From", "To", "Call-ID", "CSeq"):
            response.headers.set_single(name, request.get_header(name))
        response.headers.set_single("WWW-Authenticate", 'Digest realm="pbx", nonce="1"')
        pbx.send_reply(response)

    pbx.on_message = answer
    await pbx.start()
    given = (f"sip.server=127.0.0.1:{pbx.local_addr[1]}", "sip.username=desk", "sip.password=secret")
    async with switchboard(*given, "sip.allowed=198.51.100.1") as server, calling(server, "sip"):
        await eventually(lambda: len(seen) == 2)
    await pbx.stop()
    assert seen[0] is None and 'username="desk"' in seen[1] and "secret" not in seen[1]


async def test_the_program_places_a_call(tmp_path):
    async with engine_server() as engines:
        given = dict(one.split("=") for one in remote_settings(engines.base_url))
        given |= {"server.port": 0, "sip.port": free_udp_port(), "traces.dir": tmp_path}
        assistant, phone, replies = Assistant(greeting="Hello.", settings=given), SipPhone(), [486, 200]

        def ring(call):
            accepted = negotiate_sdp(call.sdp_offer, "127.0.0.1", phone.rtp_port)[0]
            call.accept(accepted) if (status := replies.pop(0)) == 200 else call.reject(status)

        serving = asyncio.create_task(assistant.serve_async())
        async with phone._exit:
            await phone.listen()
            phone.uas.on_invite = ring
            with pytest.raises(AntiphonError, match="486"):
                await assistant.dial_async(f"sip:ana@127.0.0.1:{phone.port}")
            call = await assistant.dial_async(f"sip:ana@127.0.0.1:{phone.port}", metadata={"patient": "p17"})
            await phone.hears()
            await call.hang_up()
            await asyncio.wait_for(phone.is_over.wait(), 60)
        serving.cancel()
        await asyncio.wait([serving])
    assert call.metadata == {"from": "antiphon", "to": "ana", "patient": "p17"}


async def test_sipp_makes_many_calls(tmp_path):
    async with switchboard() as server:
        options = (
            f"-sn uac -i 127.0.0.1 -p {free_udp_port()} -mp {free_udp_port()} -m 20 -r 10 -d 200 -nostdin"
        )
        async with running(
            needed("sipp"), f"127.0.0.1:{server.ports['sip']}", *options.split(), cwd=tmp_path
        ) as sipp:
            await asyncio.wait_for(sipp.communicate(), 60)
        await eventually(lambda: not server.admission.calls)
    assert sipp.returncode == 0


@pytest.mark.models
async def test_a_softphone_holds_a_call_with_the_receptionist(tmp_path):
    said = ["Which times are free on Tuesday?", "Book an appointment on Tuesday at ten.", "Thanks, goodbye."]
    spoken = await record(tmp_path / "spoken.wav", 4, said[0], 4, said[1], 4, said[2], 60)
    (tmp_path / "caller.wav").write_bytes(to_wav(read_audio(spoken, 8000), 8000))
    modules = "".join(f"module {name}.so\n" for name in ("g711", "aufile", "sndfile"))
    (tmp_path / "config").write_text(
        f"module_path /usr/lib/baresip/modules\n{modules}module_app account.so\nmodule_app menu.so\n"
        f"sip_listen 127.0.0.1:{free_port()}\nnet_interface 127.0.0.1\nsnd_path {tmp_path}\n"
        f"audio_source aufile,{tmp_path}/caller.wav\naudio_player aubridge,x\nmodule aubridge.so\n"
    )
    (tmp_path / "accounts").write_text("<sip:priya@127.0.0.1>;regint=0\n")

    def answer(request):
        last = request.body["messages"][-1]
        if last["role"] == "tool" or last["content"] not in said[:2]:
            return chat("Done.")
        if last["content"] == said[0]:
            return tool_call("find_free_times", '{"day": "Tuesday"}')
        return tool_call("book_appointment", '{"day": "Tuesday", "hour": 10}', call_id="call_2")

    def hear(_):
        """By how many requests the assistant has finished with."""
        prompts = [request.body["messages"] for request in engines.requests_to("chat")]
        return transcription(
            said[max(sum(one["role"] == "tool" for one in messages) for messages in prompts)]
            if prompts
            else ""
        )

    async with engine_server() as engines:
        engines.chat, engines.transcription, port = answer, hear, free_udp_port()
        given = [*remote_settings(engines.base_url), "server.port=0", f"sip.port={port}"]
        environment = {
            f"ANTIPHON_{key.upper().replace('.', '__')}": value
            for key, value in (one.split("=") for one in given)
        }
        async with running(sys.executable, RECEPTIONIST, cwd=tmp_path, env=environment) as receptionist:
            await asyncio.wait_for(receptionist.stdout.readuntil(b"url="), 120)
            async with running(
                needed("baresip"), "-f", tmp_path, "-e", f"/dial sip:desk@127.0.0.1:{port}"
            ) as softphone:
                shown = (await asyncio.wait_for(softphone.stdout.readuntil(b"terminated"), 120)).decode(
                    errors="replace"
                )
                await eventually((tmp_path / "call-summaries.jsonl").exists)
                await eventually((tmp_path / "call-summaries.jsonl").read_text)
    summary = json.loads((tmp_path / "call-summaries.jsonl").read_text())
    assert (summary["reason"], summary["appointment"]) == ("hung_up", "Tuesday at 10"), shown
    assert abs(read_audio(next(tmp_path.glob("dump-*-dec.wav")), 8000)).max() > 0.1
