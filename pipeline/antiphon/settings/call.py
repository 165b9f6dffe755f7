"""How a call opens, what happens when the caller is silent, and who is told when it ends."""

from typing import Self

from pydantic import SecretStr, model_validator

from antiphon.settings.section import HttpAddress, Seconds, Section


class CallSettings(Section):
    start_timeout_s: Seconds = 10  # for `on_call`, apart from any time that it spends speaking
    silence_s: Seconds = 10
    silence_prompts: tuple[str, ...] = ()
    silence_goodbye: str | None = None  # unset: the call stays open
    keys_as_turns: bool = True
    keys_wait_s: Seconds = 1.5
    media_timeout_s: Seconds = 30


class WebhookSettings(Section):
    url: HttpAddress = None
    secret: SecretStr | None = None

    @model_validator(mode="after")
    def _is_signed(self) -> Self:
        if self.url and not self.secret:
            raise ValueError("secret is needed with a url, to sign each record")
        return self
