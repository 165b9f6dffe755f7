"""A call in writing alone, for a machine with no microphone or loudspeaker."""

import asyncio
import json
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import SecretStr
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed
from yarl import URL

from antiphon.printable import printable
from antiphon.transport.protocol import HUNG_UP
from antiphon_app.terminal.dialling import dial
from antiphon_app.terminal.errors import ServerLostError
from antiphon_app.terminal.phone import SERVER_LOST


def hold_typed_call(url: URL, key: SecretStr | None, lines: Iterable[str]) -> None:
    """Prints the answer to each line, until there are no more."""
    with _background_loop() as run:  # which answers the server's pings while the user types
        socket = run(dial(url, key))
        try:
            run(_send(socket, "antiphon.hello"))
            run(_send(socket, "session.update", session={"output_modalities": ["text"]}))
            for line in lines:
                run(_take_turn(socket, line))
        except ConnectionClosed as closed:
            if not (closed.rcvd and closed.rcvd.reason == HUNG_UP.code):
                raise ServerLostError(SERVER_LOST) from None
        finally:
            run(socket.close())


@contextmanager
def _background_loop() -> Iterator[Callable[[Coroutine[Any, Any, Any]], Any]]:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="antiphon-call", daemon=True).start()
    try:
        yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)


async def _take_turn(socket: ClientConnection, line: str) -> None:
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": line}]}
    await _send(socket, "conversation.item.create", item=item)
    await _send(socket, "response.create", response={"metadata": {"typed": "yes"}})
    while True:
        match json.loads(await socket.recv()):
            case {"type": "response.output_text.done", "text": text} if text:
                print(f"Antiphon: {printable(text)}", flush=True)
            case {"type": "error", "error": {"type": "invalid_request_error", "message": message}}:
                print(f"Note: {printable(message)}", flush=True)
                return
            case {"type": "response.done", "response": {"metadata": {"typed": _}, "status_details": details}}:
                if error := (details or {}).get("error"):
                    print(f"Note: {printable(error['message'])}", flush=True)
                return


async def _send(socket: ClientConnection, kind: str, **fields: object) -> None:
    await socket.send(json.dumps({"type": kind, **fields}))
