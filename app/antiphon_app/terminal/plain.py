"""The call as plain lines, for when the output is not a terminal. Lines on standard input are typed turns."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from antiphon_app.terminal.phone import Phone
from antiphon_app.terminal.transcript import Entry

POLL_S = 0.05
LABELS = {"user": "You", "assistant": "Antiphon", "notice": "Note"}


def print_call(phone: Phone, stop: threading.Event) -> None:
    """Returns when the call ends, or `stop` is set."""
    threading.Thread(target=_send_typed_lines, args=[phone], name="antiphon-typing", daemon=True).start()
    print("Listening. Ctrl-C ends the call.", flush=True)
    printed: dict[str, int] = {}
    while True:
        is_over = phone.has_ended or stop.is_set()
        lines = {key: list(lines_of(entry)) for key, entry in phone.call.transcript.entries.copy().items()}
        for key, own in lines.items():
            for line in own[printed.get(key, 0) :]:
                print(line, flush=True)
        printed = {key: len(own) for key, own in lines.items()}
        if is_over:
            return
        time.sleep(POLL_S)


def lines_of(entry: Entry) -> Iterator[str]:
    if entry.is_final and entry.text.strip():
        yield f"{LABELS[entry.kind]}: {entry.parts[0]}{' [interrupted]' if entry.was_cut else ''}"
    if entry.stages:
        stages = ", ".join(f"{name} {ms:.0f}" for name, ms in entry.stages)
        yield f"First audio: {sum(ms for _, ms in entry.stages):.0f} ms ({stages})"


def _send_typed_lines(phone: Phone) -> None:
    # Unbuffered, because the interpreter cannot exit while a thread holds sys.stdin's lock.
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            phone.do(phone.call.say, line.decode(errors="replace"))
