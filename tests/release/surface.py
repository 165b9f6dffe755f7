"""Lists the public surface of the installed build. At a release, save it as that release's pin:

python tests/release/surface.py > tests/release/COMMIT/surface.json
"""

import argparse
import dataclasses
import inspect
import json
import re
import typing
from pathlib import Path

from starlette.routing import WebSocketRoute

import antiphon
import antiphon_app
from antiphon.config import PROFILES
from antiphon.dialog import effects, facts, machines
from antiphon.settings import Settings
from antiphon_app.cli.main import build_parser
from antiphon_app.exports.prometheus import Scrape, TurnMetrics
from antiphon_app.server.admission import Admission
from antiphon_app.server.app import create_app
from antiphon_app.transports.realtime.client_events import EVENTS

APP = Path(antiphon_app.__file__).parent


def python_names():
    for name in antiphon.__all__:
        thing = getattr(antiphon, name)
        yield name
        if dataclasses.is_dataclass(thing):
            yield from (f"{name}.{field.name} at {at}" for at, field in enumerate(dataclasses.fields(thing)))
            continue
        for member, method in vars(thing).items():
            if inspect.isfunction(method) and (member in ("__init__", "__call__") or member[0] != "_"):
                yield f"{name}.{member}"
                if member != "__init__" or name == "Assistant":
                    yield from (f"{name}.{member}({given})" for given in inspect.signature(method).parameters)


def flags():
    commands = next(a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"{command} {flag}"
                yield from (f"{command} {flag} {choice}" for choice in action.choices or ())


def settings():
    for section, values in Settings().model_dump().items():
        yield from (f"{section}.{key}" for key in values) if isinstance(values, dict) else [section]


def routes():
    for route in create_app(Admission(Settings())).routes:
        methods = ["WS"] if isinstance(route, WebSocketRoute) else getattr(route, "methods", None) or ["GET"]
        yield from (f"{method} {route.path}" for method in methods)


def metrics():
    text = Scrape(TurnMetrics(), 0, 1).as_text().decode()
    return re.findall(r"# TYPE (antiphon_\w+(?<!_created) \w+)", text)


def client_events():
    for kind, model in EVENTS.items():
        yield kind
        yield from (f"{kind} {field}" for field in model.model_fields)


def steps():
    for kind in (*typing.get_args(facts.Fact), *typing.get_args(effects.Effect)):
        yield kind.__name__
        yield from (f"{kind.__name__}.{field.name}" for field in dataclasses.fields(kind))
    yield from (f"outcome {outcome}" for outcome in machines.Outcome)


def browser_module():
    folder = APP / "web/static/client"
    yield from (path.name for path in folder.glob("*.js"))
    yield from re.findall(r"^  (?:async |get |set )?([a-z]\w+)\(", (folder / "antiphon.js").read_text(), re.M)


def cluster_apps():
    return re.findall(r"^def (\w+)\(args", (APP / "cluster/apps.py").read_text(), re.M)


def profiles():
    return (path.stem for path in PROFILES.glob("*.toml"))


PARTS = [
    *(python_names, flags, settings, profiles, routes, metrics),
    *(client_events, steps, browser_module, cluster_apps),
]

if __name__ == "__main__":
    print(json.dumps({part.__name__: sorted(set(part())) for part in PARTS}, indent=1))
