"""Answers and places SIP calls over UDP, and keeps a registration, with aiosipua."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import structlog
from aiosipua import (
    Dialog,
    IncomingCall,
    OutgoingCall,
    Registration,
    SdpMessage,
    SipDigestAuth,
    SipRequest,
    SipResponse,
    SipUAC,
    SipUAS,
    build_sdp,
    negotiate_sdp,
    parse_uri,
)

from antiphon.errors import AntiphonError, ConfigError
from antiphon.tasks import Tasks
from antiphon_app.calls.call import Call, checked_target, current_call_by_id
from antiphon_app.server.admission import Admission
from antiphon_app.server.call_runner import run_call
from antiphon_app.server.refusals import BUSY, RefusedError
from antiphon_app.startup import Runtime
from antiphon_app.transports.media.listeners import Gate
from antiphon_app.transports.sip.line import G711, USUAL_KEYS_TYPE, SipLine, Terms
from antiphon_app.transports.sip.udp import Signalling

Address = tuple[str, int]

SIP_PORT = 5060
RESEND_AFTER_S = (0.5, 1.5)  # aiosipua sends a request only once
RINGING_S = 60
FORGET_AFTER_S = 5
REGISTER_EVERY_S = 20  # while it is not registered

log = structlog.get_logger()


class SipAgent:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._settings = sip = admission.settings.sip
        self._gate = Gate("sip", sip, has_server=bool(sip.server))
        if not sip.public_ip and _is_wildcard(sip.host):
            raise ConfigError(f"on {sip.host}, calls need an address to send audio to; set sip.public_ip")
        self._address = str(sip.public_ip or sip.host), sip.port or SIP_PORT
        self._auth = (
            SipDigestAuth(sip.username or "", sip.password.get_secret_value()) if sip.password else None
        )
        self._transport = Signalling(local_addr=(sip.host, self._address[1]))
        self._uac = SipUAC(self._transport, advertised_addr=self._address)
        self._uas = SipUAS(
            self._transport, user_agent="Antiphon", uac=self._uac, advertised_addr=self._address
        )
        self._uas.on_invite, self._uas.on_reinvite = self._invited, self._invited_again
        self._uas.on_bye = lambda call, _: self._left(call.call_id)
        self._uas.on_cancel = lambda request, _: self._left(request.call_id or "")
        self._uas.on_ack_timeout = lambda call: self._left(call.call_id)
        self._uas.on_transfer_progress = self._transfer_answered
        self._lines: dict[str, SipLine] = {}  # by SIP's own id for the call
        self._transfers: dict[str, asyncio.Future[str | None]] = {}  # each gives why it failed
        self._registration: Registration | None = None
        self._tasks = Tasks()

    async def start(self) -> None:
        if self._settings.server:
            self._gate.known = {host for host, _ in await _resolved(self._settings.server, "sip.server")}
        try:
            await self._uas.start()
        except OSError as error:
            raise self._gate.cannot_listen(error) from None
        assert self._transport.on_message
        self._transport.on_message = partial(self._screen, self._transport.on_message)
        if self._auth:
            self._tasks.spawn(self._stay_registered())

    async def stop(self) -> None:
        await self._tasks.close()
        if self._registration:
            self._registration.unregister()
            await asyncio.sleep(0.2)  # for its challenge
        await self._uas.stop()

    def _screen(self, handle: Any, message: SipRequest | SipResponse, source: Address) -> None:
        call_id = message.call_id or ""
        is_expected = call_id in self._lines and self._uac.get_call(call_id)
        if not (is_expected or self._gate.lets_in(source[0])):
            return
        if isinstance(message, SipResponse):
            if message.cseq and message.cseq.method == "REFER":
                self._transfer_answered(
                    call_id, message.status_code * (message.status_code >= 300), message.reason_phrase
                )
        elif (
            message.method == "INVITE"
            and self._uas.get_call(call_id)
            and not (message.to_addr and message.to_addr.tag)
        ):
            return  # sent again, which aiosipua would take for a new call
        handle(message, source)

    # Calls that come in

    def _invited(self, call: IncomingCall) -> None:
        self._lines[call.call_id] = SipLine(self._admission.settings)
        self._tasks.spawn(self._answer(call, self._lines[call.call_id]))

    async def _answer(self, call: IncomingCall, line: SipLine) -> None:
        try:
            if (terms := Terms.of(call.sdp_offer)) is None:
                log.warning("a SIP call was refused, since its INVITE did not offer unencrypted PCMU or PCMA")
                call.reject(488)
                return
            with self._admission.slot() as runtime:
                await line.bind(terms)
                if not line.left.is_set():
                    call.accept(self._answer_to(call, line, terms))
                await self._hold(
                    runtime,
                    line,
                    call.dialog,
                    call.source_addr,
                    {"from": _user(call.caller), "to": _user(call.callee)},
                )
        except RefusedError as error:
            call.reject(486 if error.refusal is BUSY else 503)
        except AntiphonError as error:
            log.warning(f"a SIP call was refused: {error}")
            call.reject(503)
        finally:
            del self._lines[call.call_id]
            # aiosipua forgets only the calls that the other end ends.
            self._tasks.call_later(FORGET_AFTER_S, partial(self._forget, call.call_id))

    def _forget(self, call_id: str) -> None:
        self._uas._calls.pop(call_id, None)

    def _invited_again(self, call: IncomingCall) -> None:
        """As for a hold, or when the audio moves."""
        line, offer = self._lines.get(call.call_id), call.sdp_offer
        if line and not offer:
            call.accept(self._offer(line.port, line.terms.payload_type))
        elif line and offer and line.terms.payload_type in _types_in(offer):
            line.follow(replace(Terms.of(offer) or line.terms, payload_type=line.terms.payload_type))
            call.accept(self._answer_to(call, line, line.terms))
        else:
            call.reject(488)

    def _answer_to(self, call: IncomingCall, line: SipLine, terms: Terms) -> SdpMessage:
        assert call.sdp_offer
        keys_type = terms.keys_type or USUAL_KEYS_TYPE
        return negotiate_sdp(
            call.sdp_offer,
            self._address[0],
            line.port,
            supported_codecs=[terms.payload_type],
            dtmf_payload_type=keys_type,
        )[0]

    def _offer(self, port: int, payload_type: int) -> SdpMessage:
        return build_sdp(self._address[0], port, payload_type, G711[payload_type])

    # Calls that the program places

    async def dial(self, target: str, metadata: Mapping[str, Any]) -> Call:
        uri, answered = self._uri_of(checked_target(target)), asyncio.get_running_loop().create_future()
        hop = (
            await _resolved(
                self._settings.server or uri.rpartition("@")[2].removeprefix("sip:").partition(";")[0], target
            )
        )[0]
        placing = self._tasks.spawn(self._place(uri, hop, metadata, answered))
        try:
            return current_call_by_id(await answered)
        except asyncio.CancelledError:
            placing.cancel()
            raise

    async def _place(
        self, uri: str, hop: Address, metadata: Mapping[str, Any], answered: asyncio.Future[str]
    ) -> None:
        line, sip = SipLine(self._admission.settings), self._settings
        caller = f"sip:{sip.username or 'antiphon'}@{sip.server or self._address[0]}"
        try:
            with self._admission.slot() as runtime:
                await line.bind(Terms(hop, 0, USUAL_KEYS_TYPE, is_held=False))
                call = self._uac.send_invite(caller, uri, hop, self._offer(line.port, 0), auth=self._auth)
                self._lines[call.call_id] = line
                try:
                    line.follow(await self._ring(call))
                    known = {"from": _user(caller), "to": _user(uri), **metadata}
                    await self._hold(runtime, line, call.dialog, hop, known, answered)
                finally:
                    call.cancel(self._uac) or call.hangup(self._uac)
                    del self._lines[call.call_id]
                    await line.close()
        except (RefusedError, AntiphonError) as error:
            if not answered.done():
                answered.set_exception(AntiphonError(f"cannot call {uri}: {error}"))
        finally:
            answered.cancel()

    async def _ring(self, call: OutgoingCall) -> Terms:
        self._resend(
            call.invite, call.remote_addr, lambda: not call.dialog.remote_tag and call.dialog.local_cseq <= 1
        )
        try:
            await call.wait_answered(RINGING_S)
        except (TimeoutError, RuntimeError) as error:
            raise AntiphonError(str(error).lower()) from None
        if (terms := Terms.of(call.sdp_answer)) is None or terms.payload_type != 0:
            raise AntiphonError("it did not take PCMU")
        return terms

    # Either kind

    async def _hold(
        self,
        runtime: Runtime,
        line: SipLine,
        dialog: Dialog,
        hop: Address,
        metadata: Mapping[str, Any],
        answered: asyncio.Future[str] | None = None,
    ) -> None:
        line.say_bye = lambda: self._resend(self._uac.send_bye(dialog, hop), hop, lambda: True)
        line.refer = partial(self._refer, dialog, hop)
        try:
            await line.until_media()
            session = runtime.new_session(line, metadata)
            if answered and not answered.done():
                answered.set_result(session.id)
            await run_call(session, line, self._admission)
        finally:
            await line.hang_up(None)
            await line.close()

    async def _refer(self, dialog: Dialog, hop: Address, target: str) -> None:
        uri = self._uri_of(target, host=self._settings.server or f"{hop[0]}:{hop[1]}")
        outcome = self._transfers[dialog.call_id] = asyncio.get_running_loop().create_future()
        self._uac.send_refer(dialog, uri, hop)
        try:
            failure = await asyncio.wait_for(outcome, RINGING_S)
        except TimeoutError:
            failure = "no answer"
        finally:
            del self._transfers[dialog.call_id]
        if failure:
            raise AntiphonError(f"the transfer to {target} failed ({failure}); the call goes on")

    def _transfer_answered(self, call_id: str, status: int, reason: str) -> None:
        if status >= 200 and (outcome := self._transfers.get(call_id)) and not outcome.done():
            outcome.set_result(f"{status} {reason}" if status >= 300 else None)

    def _left(self, call_id: str) -> None:
        self._transfer_answered(call_id, 200, "")  # some telephones just leave, once they are through
        if line := self._lines.get(call_id):
            line.left.set()

    def _uri_of(self, target: str, host: str | None = None) -> str:
        if target.startswith("sip"):
            return target
        if not (host := host or self._settings.server):
            raise AntiphonError(f"a number such as {target} needs sip.server; or give a sip: address")
        return f"sip:{target.removeprefix('tel:')}@{host}"

    def _resend(self, request: SipRequest, hop: Address, is_needed: Any) -> None:
        for seconds in RESEND_AFTER_S:
            self._tasks.call_later(
                seconds, lambda: self._transport.send(request, hop) if is_needed() else None
            )

    async def _stay_registered(self) -> None:
        sip = self._settings
        assert sip.server
        hop = (await _resolved(sip.server, "sip.server"))[0]
        registration = self._registration = Registration(
            self._uac, f"sip:{sip.username}@{sip.server}", hop, auth=self._auth
        )
        registration.on_registered = lambda _: log.debug("registered", server=sip.server)
        registration.on_failed = lambda _, status, reason: log.error(
            f"sip.server refused the registration ({status} {reason}); check sip.username and sip.password"
        )
        while True:
            if registration.state.value != "registered":
                registration.register()
            await asyncio.sleep(REGISTER_EVERY_S)
            if registration.state.value == "registering":
                log.error("sip.server does not answer the registration; check its name and port")


@asynccontextmanager
async def sip_agent(admission: Admission) -> AsyncIterator[SipAgent]:
    agent = SipAgent(admission)
    await agent.start()
    try:
        yield agent
    finally:
        await agent.stop()


async def _resolved(place: str, what: str) -> list[Address]:
    host, port = (
        (found[1], int(found[2])) if (found := re.fullmatch(r"(.+):(\d+)", place)) else (place, SIP_PORT)
    )
    try:
        results = await asyncio.get_running_loop().getaddrinfo(
            host, port, family=socket.AF_INET, type=socket.SOCK_DGRAM
        )
    except (OSError, OverflowError):
        raise ConfigError(f"{what}: the name {host} does not resolve; check it") from None
    return [(str(result[4][0]), port) for result in results]


def _is_wildcard(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_unspecified
    return False


def _types_in(sdp: SdpMessage) -> list[int]:
    return [int(one) for one in sdp.audio.formats if one.isdigit()] if sdp.audio else []


def _user(uri: str) -> str:
    return parse_uri(uri).user or uri
