"""What differs between the carriers whose media streams follow Twilio's design."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import aiohttp
from starlette.datastructures import Headers
from yarl import URL

from antiphon.engines.remote.http import proxy_for, read_body
from antiphon.errors import AntiphonError
from antiphon.settings import Settings

Json = dict[str, Any]
Form = Sequence[tuple[str, str]]

API_WITHIN_S = 10


class Carrier(ABC):
    name: ClassVar[str]  # in its routes and its settings
    key_setting: ClassVar[str]
    stream_attributes: ClassVar[Mapping[str, str]] = {}
    sends_keys: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def is_set_up(self) -> bool: ...

    @abstractmethod
    def has_signed(self, url: str, headers: Headers, body: bytes, form: Form) -> bool: ...

    @abstractmethod
    def encoding_in(self, start: Json) -> str:
        """PCMU, PCMA, or whatever else the stream's `start` message names."""

    @abstractmethod
    def is_stream_of(self, start: Json, call_sid: str) -> bool: ...

    def address(self, start: Json) -> Json:
        """The fields that every message to the stream must have."""
        return {}

    def timestamp_of(self, media: Json, length: int) -> int | None:
        """In samples, if packets may come out of order."""
        return None

    @abstractmethod
    async def transfer(self, start: Json, target: str) -> None: ...

    async def send_keys(self, start: Json, keys: str) -> None:
        raise NotImplementedError

    async def post(self, url: URL, authorization: str, **body: Any) -> None:
        """One request to the carrier's API."""
        timeout, headers = aiohttp.ClientTimeout(API_WITHIN_S), {"Authorization": authorization}
        try:
            async with aiohttp.request(
                "POST", url, headers=headers, timeout=timeout, proxy=proxy_for(url), **body
            ) as response:
                if response.status >= 300:
                    reason = " ".join((await read_body(response))[:300].split())
                    raise AntiphonError(
                        f"{self.name} answered {response.status} ({reason}); the call goes on"
                    )
        except (aiohttp.ClientError, TimeoutError):
            raise AntiphonError(f"{self.name} cannot be reached; check {self.name}.api_url") from None
