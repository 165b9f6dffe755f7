"""Twilio's signatures, messages and API."""

import base64
import hmac
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

from starlette.datastructures import Headers
from yarl import URL

from antiphon_app.transports.carriers.carrier import Carrier, Form, Json


class Twilio(Carrier):
    name = "twilio"
    key_setting = "twilio.auth_token"

    @property
    def is_set_up(self) -> bool:
        return bool(self._token)

    @property
    def _token(self) -> str:
        token = self.settings.twilio.auth_token
        return token.get_secret_value().strip() if token else ""

    def has_signed(self, url: str, headers: Headers, body: bytes, form: Form) -> bool:
        """Twilio signs some addresses with their port and some without."""
        parts, fields = urlsplit(url), "".join(name + value for name, value in sorted(set(form)))
        bare = parts.netloc.removesuffix(f":{parts.port}")
        hosts = (bare, f"{bare}:{parts.port or (443 if parts.scheme == 'https' else 80)}")
        texts = (parts._replace(netloc=host).geturl() + fields for host in hosts)
        signatures = (
            base64.b64encode(hmac.digest(self._token.encode(), text.encode(), "sha1")) for text in texts
        )
        given = headers.get("x-twilio-signature", "").encode()
        return any(hmac.compare_digest(signature, given) for signature in signatures)

    def encoding_in(self, start: Json) -> str:
        encoding = str(start["start"]["mediaFormat"]["encoding"])
        return "PCMU" if encoding == "audio/x-mulaw" else encoding

    def is_stream_of(self, start: Json, call_sid: str) -> bool:
        return bool(start["start"]["callSid"] == call_sid)

    def address(self, start: Json) -> Json:
        return {"streamSid": start.get("streamSid") or start["start"]["streamSid"]}

    async def transfer(self, start: Json, target: str) -> None:
        account, call = start["start"]["accountSid"], start["start"]["callSid"]
        dial = SubElement(twiml := Element("Response"), "Dial")
        SubElement(dial, "Sip" if target.startswith("sip") else "Number").text = target.removeprefix("tel:")
        url = (
            URL(self.settings.twilio.api_url or "")
            / "2010-04-01/Accounts"
            / account
            / "Calls"
            / f"{call}.json"
        )
        login = base64.b64encode(f"{account}:{self._token}".encode()).decode()
        await self.post(url, f"Basic {login}", data={"Twiml": tostring(twiml, "unicode")})
