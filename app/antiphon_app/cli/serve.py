"""`antiphon serve`"""

import asyncio
import os
import threading
from argparse import Namespace

from antiphon.settings import Settings
from antiphon_app.server.running import serve


def run(args: Namespace, settings: Settings) -> None:
    if args.allow_no_key:
        server = settings.server.model_copy(update={"allow_no_key": True})
        settings = settings.model_copy(update={"server": server})
    asyncio.run(serve(settings))
    if any(thread.name == "antiphon-loading" for thread in threading.enumerate()):
        os._exit(0)  # stopped while a model loads: Python's own exit would abort in that native code
