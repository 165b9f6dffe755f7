"""Between messages and tokens, in the format that the model was trained on."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from antiphon.errors import EngineError, ModelError
from antiphon.messages import Message

TEMPLATE = "chat_template.jinja"  # older models keep it in their tokenizer's config instead
FILES = ("tokenizer.json", "tokenizer_config.json", TEMPLATE)


class ChatFormat:
    def __init__(self, folder: Path) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            config = json.loads((folder / "tokenizer_config.json").read_bytes())
            self._template = _compile(_template_text(folder, config), config)
        except ModelError:
            raise
        except Exception as error:  # tokenizers raises plain Exception
            reason = str(error).partition("\n")[0]
            raise ModelError(
                f"llm.model: {folder} has a tokenizer or chat template that is "
                f"unusable ({reason}); fetch it again"
            ) from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

        added = self._tokenizer.get_added_tokens_decoder()
        self.control_tokens: set[int] = {number for number, token in added.items() if token.special}
        # Tags such as <think> steer the model too, though tokenizers do not call them special.
        markers = [token.content for token in added.values() if token.special or token.content[0] in "<["]
        self._marker_start = re.compile(f"(?={'|'.join(map(re.escape, markers)) or '(?!)'}).")

    def encode(self, messages: Sequence[Message]) -> list[int]:
        """The prompt that asks for a reply to `messages`."""
        turns = [{"role": message.role, "content": self._as_plain_text(message.text)} for message in messages]
        try:
            prompt = self._template.render(messages=turns, add_generation_prompt=True, enable_thinking=False)
        except Exception as error:  # a template is a program, and its message may quote the conversation
            raise EngineError(
                f"llm.model: its chat template refused the conversation ({type(error).__name__}); "
                "use a model that takes system, user and assistant messages"
            ) from error
        tokens: list[int] = self._tokenizer.encode(prompt, add_special_tokens=False).ids
        return tokens

    def new_speller(self) -> Callable[[int], str]:
        """A function from each token of one reply to the whole characters that it completes."""
        stream = DecodeStream(skip_special_tokens=True)
        return lambda token: stream.step(self._tokenizer, token) or ""

    def _as_plain_text(self, text: str) -> str:
        """A space inside each marker keeps a speaker from ending their turn, or forging another's."""
        return self._marker_start.sub(r"\g<0> ", text.encode(errors="replace").decode())


def _template_text(folder: Path, config: dict[str, Any]) -> str:
    if (file := folder / TEMPLATE).is_file():
        return file.read_text("utf-8")
    template = config.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    if not template:
        raise ModelError(
            f"llm.model: {folder} has no chat template; name the model's instruct or chat version"
        )
    return str(template)


def _compile(template: str, config: dict[str, Any]) -> jinja2.Template:
    """With the options and names that templates on the hub are written for."""

    def refuse(reason: str) -> NoReturn:
        raise jinja2.TemplateError(reason)

    names = {"raise_exception": refuse, "strftime_now": lambda pattern: datetime.now().strftime(pattern)}
    for name, token in config.items():
        if name.endswith("_token") and token:
            names[name] = token["content"] if isinstance(token, dict) else token
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    return environment.from_string(template, globals=names)
