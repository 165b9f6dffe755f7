"""A typed Python function as a tool: its signature is the schema, and its docstring the description."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from antiphon.engines.protocols import ToolSpec
from antiphon.errors import ConfigError
from antiphon.tools.toolbox import Tool, ToolError
from antiphon.tools.user_code import run_user_code

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what chat servers accept


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats a name, and every token of a schema is in every prompt."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def function_tool(function: Callable[..., object], name: str | None = None) -> Tool:
    written = function.func if isinstance(function, partial) else function
    name = name or getattr(written, "__name__", "")
    if not NAME.fullmatch(name):
        raise ConfigError(f"a tool cannot be named '{name}'; give name= up to 64 ASCII letters, digits or _")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError(f"the tool {name} yields; make it return its result")
    doc = docstring_parser.parse(inspect.getdoc(written) or "")
    try:
        model = _arguments_model(function, name, {param.arg_name: param.description for param in doc.params})
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
    except (PydanticUserError, NameError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise ConfigError(
            f"the tool {name} has a parameter that JSON cannot describe ({reason}); "
            "use plain types, dataclasses or pydantic models, defined at the top of the module"
        ) from None
    del schema["title"]

    async def run(arguments: dict[str, Any]) -> str:
        try:
            checked = model.model_validate(arguments)
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"the arguments for {name} were wrong, so it did not run. {problems}") from None
        values = {str(field.alias): getattr(checked, key) for key, field in model.model_fields.items()}
        return _as_text(await run_user_code(function, **values))

    spec = ToolSpec(name, (doc.description or "").strip(), schema)
    return Tool(spec, run, f"the function {getattr(written, '__qualname__', name)}", function)


def stand_in(function: Callable[..., object], name: str) -> Tool:
    """A tool that needs no types. It is given the model's arguments unchecked."""

    async def run(arguments: dict[str, Any]) -> str:
        return _as_text(await run_user_code(function, **arguments))

    return Tool(ToolSpec(name, "", {}), run, "a test")


def _arguments_model(
    function: Callable[..., object], name: str, descriptions: dict[str, str | None]
) -> type[BaseModel]:
    bound = function.keywords if isinstance(function, partial) else {}
    fields: dict[str, Any] = {}
    for parameter in inspect.signature(function, eval_str=True).parameters.values():
        if parameter.name in bound:
            continue
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not is_named or parameter.annotation is parameter.empty:
            raise ConfigError(
                f"the tool {name} cannot take '{parameter}'; give each parameter a name and a type, "
                "as in 'city: str'"
            )
        kind: Any = Annotated[parameter.annotation, Field(alias=parameter.name)]
        if description := descriptions.get(parameter.name):
            kind = Annotated[kind, Field(description=description)]
        # Under an alias, a parameter may have any name, even one that pydantic has a use for.
        fields[f"field_{len(fields)}"] = (
            kind,
            ... if parameter.default is parameter.empty else parameter.default,
        )
    return create_model(name, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)


def _as_text(result: object) -> str:
    if result is None or isinstance(result, str):
        return result or ""
    return to_json(result, fallback=str).decode()
