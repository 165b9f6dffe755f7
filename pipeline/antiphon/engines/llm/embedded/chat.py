"""Between messages and tokens, in the format that the model was trained on."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from antiphon.engines.llm.schemas import inlined
from antiphon.engines.llm.tool_markup import CLOSE, OPEN, CallReader
from antiphon.engines.protocols import ToolSpec
from antiphon.errors import EngineError, ModelError
from antiphon.messages import Message, ToolCall

TEMPLATE = "chat_template.jinja"  # older models keep it in their tokenizer's config instead
FILES = ("tokenizer.json", "tokenizer_config.json", TEMPLATE)
TOOL_TAGS = (OPEN, CLOSE, "<tool_response>", "</tool_response>")


class ChatFormat:
    def __init__(self, folder: Path) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            config = json.loads((folder / "tokenizer_config.json").read_bytes())
            texts = _template_texts(folder, config)
            self._template = _compile(texts["default"], config)
            self._tool_template = (
                _compile(texts["tool_use"], config) if "tool_use" in texts else self._template
            )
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
        self.control_tokens: set[int] = {
            number for number, token in added.items() if token.special and token.content not in (OPEN, CLOSE)
        }
        self.call_token: int | None = self._tokenizer.token_to_id(OPEN)
        # Tags such as <think> steer the model too, though tokenizers do not call them special.
        markers = [token.content for token in added.values() if token.special or token.content[0] in "<["]
        self._marker_start = re.compile(f"(?={'|'.join(map(re.escape, [*markers, *TOOL_TAGS]))}).")
        # SmolLM3's template offers tools, but leaves it to us to write earlier calls into the replies.
        self._writes_calls_as_text = OPEN in texts["default"] and "tool_calls" not in texts["default"]
        self.calls_tools = self._writes_calls_that_can_be_read()

    def encode(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> list[int]:
        """The prompt that asks for a reply to `messages`. A model that cannot call tools is offered none."""
        try:
            prompt = self._render(messages, tools if self.calls_tools else ())
        except Exception as error:  # a template is a program, and its message may quote the conversation
            raise EngineError(
                f"llm.model: its chat template refused the conversation ({type(error).__name__}); "
                "use a model that takes system, user and assistant messages"
            ) from error
        return self.spell(prompt)

    def spell(self, text: str) -> list[int]:
        # Unlike `encode`, this lets the event loop run meanwhile.
        tokens: list[int] = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids
        return tokens

    def count_tokens(self, text: str) -> int:
        return len(self.spell(self._as_plain_text(text)))

    def new_speller(self) -> Callable[[int], str]:
        """A function from each token of one reply to the whole characters that it completes."""
        stream = DecodeStream(skip_special_tokens=False)  # tool tags may be special; the rest end a reply
        return lambda token: stream.step(self._tokenizer, token) or ""

    def _render(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        offered = [
            self._as_plain_data(_function(vars(tool) | {"parameters": inlined(tool.parameters)}))
            for tool in tools
        ]
        return (self._tool_template if tools else self._template).render(
            messages=[self._turn(message) for message in messages],
            tools=offered or None,
            add_generation_prompt=True,
            enable_thinking=False,
        )

    def _turn(self, message: Message) -> dict[str, object]:
        turn: dict[str, object] = {"role": message.role, "content": self._as_plain_text(message.text)}
        if message.tool_calls:
            calls = [{"name": call.name, "arguments": _arguments(call)} for call in message.tool_calls]
            if self._writes_calls_as_text:
                written = (f"{OPEN}\n{self._as_plain_text(_to_json(call))}\n{CLOSE}" for call in calls)
                turn["content"] = "\n".join([str(turn["content"]), *written]).strip()
            else:
                turn["tool_calls"] = self._as_plain_data([_function(call) for call in calls])
        return turn

    def _writes_calls_that_can_be_read(self) -> bool:
        """A template writes a call as its model does, so one round trip tells whether we can read those."""
        call = ToolCall("call_1", "called", '{"day": 1}')
        exchange = [
            Message("user", "Hi"),
            Message("assistant", "", (call,)),
            Message("tool", "its_result", answers=call.id),
        ]
        try:
            prompt = self._render(exchange, [ToolSpec("its_tool", "", {"type": "object", "properties": {}})])
        except Exception:
            return False
        read = [(p.name, p.arguments) for p in CallReader().read(prompt) if isinstance(p, ToolCall)]
        return "its_tool" in prompt and "its_result" in prompt and (call.name, call.arguments) in read

    def _as_plain_data(self, data: object) -> object:
        return json.loads(self._as_plain_text(_to_json(data)))

    def _as_plain_text(self, text: str) -> str:
        """A space inside each marker keeps a speaker from ending their turn, or forging another's."""
        return self._marker_start.sub(r"\g<0> ", text.encode(errors="replace").decode())


def _function(fields: Mapping[str, object]) -> dict[str, object]:
    return {"type": "function", "function": fields}


def _arguments(call: ToolCall) -> object:
    with suppress(ValueError):
        if isinstance(arguments := json.loads(call.arguments), dict):
            return arguments
    return {}


def _to_json(data: object, **options: Any) -> str:
    """Jinja's own filter sorts keys and escapes for HTML, which no model was trained on."""
    return json.dumps(data, **{"ensure_ascii": False, **options})


def _template_texts(folder: Path, config: dict[str, Any]) -> dict[str, Any]:
    """By name: `default`, and in some models `tool_use`."""
    given = config.get("chat_template")
    texts = {e["name"]: e["template"] for e in given} if isinstance(given, list) else {"default": given}
    if (file := folder / TEMPLATE).is_file():
        texts["default"] = file.read_text("utf-8")
    if not texts.get("default"):
        raise ModelError(
            f"llm.model: {folder} has no chat template; name the model's instruct or chat version"
        )
    return texts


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
    environment.filters["tojson"] = _to_json
    # These tags mark a reply for training, and render nothing.
    template = re.sub(r"(\{%-? *)generation( *-?%\})", r"\1if true\2", template)
    template = re.sub(r"(\{%-? *)endgeneration( *-?%\})", r"\1endif\2", template)
    return environment.from_string(template, globals=names)
