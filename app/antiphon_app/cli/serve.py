"""`antiphon serve`"""

import asyncio
from argparse import Namespace

from antiphon.settings import Settings
from antiphon_app.server.running import serve


def run(args: Namespace, settings: Settings) -> None:
    asyncio.run(serve(settings))
