"""Rewrites a tool's JSON Schema for models and servers that understand only its plainest form."""

import json
from collections.abc import Mapping
from typing import Any

MOST_REFERENCES = 200  # that are followed, since a few nested ones can stand for a huge schema

_DEFINITIONS = ("$defs", "definitions")
_BOUNDS = (
    *("format", "pattern", "default", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)


def inlined(schema: Mapping[str, Any]) -> dict[str, Any]:
    """With each `$ref` replaced by what it names. A schema that holds itself is left as it is."""
    known = {
        f"#/{place}/{name}": one for place in _DEFINITIONS for name, one in _table(schema, place).items()
    }
    followed = 0

    def expand(node: Any) -> Any:
        nonlocal followed
        if isinstance(node, list):
            return [expand(item) for item in node]
        if not isinstance(node, dict):
            return node
        if not isinstance(reference := node.get("$ref"), str):
            return {key: expand(value) for key, value in node.items()}
        if (followed := followed + 1) > MOST_REFERENCES:
            raise RecursionError
        return expand({**known[reference], **{key: value for key, value in node.items() if key != "$ref"}})

    try:
        return dict(expand({key: value for key, value in schema.items() if key not in _DEFINITIONS}))
    except (KeyError, TypeError, RecursionError):
        return dict(schema)


def with_bounds_in_words(schema: Any) -> Any:
    """Repeats each property's format and bounds in its description."""
    if not isinstance(schema, dict):
        return schema
    options = [schema, *(one for one in schema.get("anyOf") or () if isinstance(one, dict))]
    bounds = [f"{key}: {json.dumps(one[key])}" for one in options for key in _BOUNDS if key in one]
    described = dict(schema)
    if bounds:
        described["description"] = f"{schema.get('description', '')} ({', '.join(bounds)})".strip()
    if properties := _table(schema, "properties"):
        described["properties"] = {name: with_bounds_in_words(one) for name, one in properties.items()}
    if "items" in schema:
        described["items"] = with_bounds_in_words(schema["items"])
    return described


def _table(schema: Mapping[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := schema.get(key), dict) else {}
