"""Joins the viewer's markup, styles and scripts into one document that needs no other file."""

import base64
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from antiphon_app.web.routes import STATIC as SHARED

STATIC = Path(__file__).parent / "static"
IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
EXPORT = re.compile(r"^export ", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    """The page's data goes between `opening` and `closing`."""

    opening: str
    closing: str
    policy: str


@cache
def document(*, live: bool) -> Document:
    sheets = [SHARED / "theme.css", *sorted((STATIC / "styles").glob("*.css"))]
    style = "\n".join(sheet.read_text("utf-8") for sheet in sheets)
    script = "\n".join(_modules("main.js", {}).values())
    reach = "connect-src 'self'; media-src 'self'" if live else "media-src blob:"
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; {reach}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    icon = base64.b64encode((SHARED / "icon.svg").read_bytes()).decode()
    head = (
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f'<link rel="icon" href="data:image/svg+xml;base64,{icon}">\n'
        f"<style>{style}</style>\n"
        f'<script type="module">{script}</script>'
    )
    opening, closing = (STATIC / "index.html").read_text("utf-8").split("<!-- data -->")
    return Document(opening.replace("<!-- head -->", head), closing, policy)


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """Each module after those that it imports. They end up in one scope, so top-level names must differ."""
    if name not in found:
        source = (STATIC / "scripts" / name).read_text("utf-8")
        for imported in IMPORT.findall(source):
            _modules(imported, found)
        found[name] = f"// {name}\n{EXPORT.sub('', IMPORT.sub('', source))}"
    return found


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
