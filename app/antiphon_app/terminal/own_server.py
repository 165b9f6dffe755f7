"""The server behind a plain `antiphon talk`: a child process, so that drawing cannot stall its pacing."""

import json
import pickle
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import SecretStr
from yarl import URL

from antiphon.settings import ServerSettings, Settings
from antiphon_app.terminal.dialling import call_url
from antiphon_app.terminal.errors import CallError, ServerLostError

STOP_WITHIN_S = 6.0  # longer than the child gives itself


@contextmanager
def own_server(settings: Settings, log_name: str = "talk.log") -> Iterator[tuple[URL, SecretStr]]:
    """Yields its address and key once it is ready. Until then its progress goes to standard error."""
    key = SecretStr(secrets.token_urlsafe())  # this computer's other users could reach an open loopback port
    # Nobody else waits for a line here, so a call may be as long and as quiet as it likes.
    server = ServerSettings(
        port=0,
        api_key=key,
        max_calls=settings.server.max_calls,
        admit_by_load=False,  # a benchmark is there to find the limit
        max_call_s=0,
        max_idle_s=0,
    )
    settings = settings.model_copy(update={"server": server})
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "antiphon_app.terminal.server_process", log_name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=sys.stderr,
        start_new_session=True,  # so that closing the terminal leaves it time to write the last trace
    )
    assert child.stdin and child.stdout
    try:
        with suppress(OSError):
            pickle.dump(settings, child.stdin)
            child.stdin.flush()
        answer = json.loads(child.stdout.readline() or "{}")
        if "port" not in answer:
            raise CallError(answer.get("error", "the server stopped as it started; run `antiphon doctor`"))
        try:
            yield call_url(f"127.0.0.1:{answer['port']}"), key
        except ServerLostError:
            raise CallError(f"the server stopped in mid-call; see {answer['log']}") from None
    finally:
        with suppress(OSError):
            child.stdin.close()
        try:
            child.wait(STOP_WITHIN_S)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
        child.stdout.close()
