"""Gathers settings from profiles, files, the environment and `--set`, later ones winning in that order."""

import difflib
import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from antiphon.errors import ConfigError
from antiphon.settings import Settings, WordSettings
from antiphon.settings.tools import McpSettings
from antiphon.text_files import read_text

ENV_PREFIX = "ANTIPHON_"

Key = tuple[str, ...]

_PACKAGE = Path(__file__).parent
# A wheel carries the profiles inside the package; a checkout keeps them at its top.
PROFILES = _PACKAGE / "profiles" if (_PACKAGE / "profiles").is_dir() else _PACKAGE.parents[1] / "configs"


def _settings_in(model: type[BaseModel], above: Key) -> Iterator[tuple[Key, object]]:
    for name, field in model.model_fields.items():
        is_optional = get_origin(field.annotation) is UnionType
        kind = get_args(field.annotation)[0] if is_optional else field.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from _settings_in(kind, (*above, name))
        else:
            yield (*above, name), kind


_TYPES = dict(_settings_in(Settings, ()))
# Tables whose entries the user names, and what each entry holds.
_ENTRIES: dict[Key, type[BaseModel]] = {("turn", "words"): WordSettings, ("tools", "mcp"): McpSettings}


def load_settings(
    configs: Sequence[str] = (),
    overrides: Sequence[str] = (),
    environ: Mapping[str, str] = os.environ,
    values: Mapping[str, object] | None = None,
) -> Settings:
    """`configs` are file or profile names; `overrides` look like `section.key=value`.

    `values` come from Python, under dotted or nested keys, and win over the rest.
    """
    given = [entry for name in configs for entry in _from_file(name)]
    given += [*_from_environment(environ), *map(_from_override, overrides)]
    given += [
        (tuple(".".join(key).split(".")), value, "settings") for key, value in _leaves(dict(values or {}), ())
    ]
    tree: dict[str, Any] = {}
    for key, value, _ in given:
        branch = tree
        for part in key[:-1]:
            if not isinstance(branch.get(part), dict):
                branch[part] = {}
            branch = branch[part]
        branch[key[-1]] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise ConfigError(_explain(error.errors()[0], given)) from None


def _from_file(name: str) -> Iterator[tuple[Key, object, str]]:
    profiles = {path.stem: path for path in PROFILES.glob("*.toml")}
    path = Path(name).expanduser()
    if not path.is_file() and name in profiles:
        path = profiles[name]
    try:
        table = tomllib.loads(read_text(path))
    except OSError as error:
        known = ", ".join(sorted(profiles))
        raise ConfigError(
            f"cannot read {name} ({error.strerror}); name a file or a profile: {known}"
        ) from None
    except tomllib.TOMLDecodeError as error:
        hint = "text needs quotes, and a Windows path 'single' ones"
        raise ConfigError(f"{name} is not valid TOML: {error}; {hint}") from None
    return ((key, value, name) for key, value in _leaves(table, ()))


def _leaves(table: dict[str, Any], above: Key) -> Iterator[tuple[Key, object]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*above, name))
        else:
            yield (*above, name), value


def _from_environment(environ: Mapping[str, str]) -> Iterator[tuple[Key, object, str]]:
    for name, text in sorted(environ.items()):
        key = tuple(name.removeprefix(ENV_PREFIX).lower().split("__"))
        if name.startswith(ENV_PREFIX) and (len(key) > 1 or key in _TYPES):
            yield key, _parse(key, text), name


def _from_override(override: str) -> tuple[Key, object, str]:
    name, equals, text = override.partition("=")
    if not equals:
        raise ConfigError(f"--set {name.split()[0] if name.split() else name}: write section.key=value")
    key = tuple(name.strip().split("."))
    return key, _parse(key, text), "--set"


def _parse(key: Key, text: str) -> object:
    """Text stays text, even `123`, unless the setting holds a list or a table."""
    setting = next((key[:end] for end in range(1, len(key) + 1) if key[:end] in _TYPES), key)
    holder, within = get_origin(_TYPES.get(setting)), key[len(setting) :]
    if len(within) > 1 and setting in _ENTRIES:
        of_entry = dict(_settings_in(_ENTRIES[setting], ()))
        holder, within = get_origin(of_entry.get(within[1:2])), within[2:]
    value = _literal(text)
    if holder is tuple:
        return (
            value if isinstance(value, list) else [part.strip() for part in text.split(",") if part.strip()]
        )
    is_free_form = holder is dict and (not within or setting[-1] == "extra_body")
    return value if is_free_form or isinstance(value, str) else text


def _literal(text: str) -> object:
    with suppress(ValueError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError):
        return json.loads(text)
    return text


def _explain(error: ErrorDetails, given: list[tuple[Key, object, str]]) -> str:
    """Never shows a value: it may be a key."""
    at = tuple(map(str, error["loc"]))
    related = [(key, origin) for key, _, origin in given if key[: len(at)] == at or at[: len(key)] == key]
    key, origin = related[-1] if related else (at, "settings")
    if error["type"] == "extra_forbidden":
        return f"{origin}: there is no setting '{'.'.join(key)}'; {_suggestion(key)}"
    problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    joint = "." if at not in _TYPES and error["type"] == "value_error" else " "
    return f"{origin}: {'.'.join(at)}{joint}{problem}"


def _suggestion(key: Key) -> str:
    entry = _ENTRIES.get(key[:2])
    known = [*_TYPES, *((*key[:3], name) for name in (entry.model_fields if entry else ()))]
    names = [".".join(other) for other in known]
    close = difflib.get_close_matches(".".join(key).lower(), names, n=1, cutoff=0.7)
    close = close or [name for name in names if name.endswith(f".{key[-1]}")]
    return f"did you mean {' or '.join(map(repr, close))}?" if close else "docs/settings.md lists them"
