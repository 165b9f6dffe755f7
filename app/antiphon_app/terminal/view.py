"""The live view, and its keys."""

import threading
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Footer, Input, Static

from antiphon.printable import printable
from antiphon_app.terminal.drawing import BRIGHT, FAINT, draw_entry, draw_status, sides
from antiphon_app.terminal.phone import Phone
from antiphon_app.terminal.transcript import Entry

FRAMES_PER_SECOND = 10  # the models may need the same cores
LONGEST_TYPED = 100_000


class LiveView(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#talk"
    CSS = """
    Screen { background: #1a1b26; }
    #title, #status { height: 1; padding: 0 2; }
    #title { background: #24283b; }
    #status { margin: 1 0; }
    #talk { padding: 0 2; scrollbar-size-vertical: 1; }
    #talk > Static { margin-top: 1; }
    Input { display: none; margin: 0 1; border: round #7aa2f7; background: #1a1b26; }
    Input:focus { border: round #7aa2f7; background-tint: transparent; }
    Footer { background: #24283b; padding: 0 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "mute", "mute"),
        Binding("space", "talk", "talk"),
        Binding("p", "push_to_talk", "push-to-talk"),
        Binding("i", "interrupt", "interrupt"),
        Binding("t,enter", "type", "type"),
        Binding("q", "quit", "quit"),
        Binding("escape", "escape", show=False),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, phone: Phone, server: str, stop: threading.Event) -> None:
        super().__init__()
        self.theme = "tokyo-night"
        self.animation_level = "none"
        self._phone, self._call = phone, phone.call
        self._server = server
        self._stop = stop
        self._shown: dict[str, tuple[Entry, Static]] = {}
        self._shown_status = Text(), Text()
        self._talk = VerticalScroll(id="talk")
        self._status = Static(id="status")
        self._typing = Input(placeholder="Enter sends, Esc goes back", max_length=LONGEST_TYPED)

    def compose(self) -> ComposeResult:
        hardware = self._phone.hardware
        title = Text.assemble(("Antiphon", f"bold {BRIGHT}"), (f"  {printable(self._server)}", FAINT))
        devices = printable(f"in: {hardware.microphone.name}  out: {hardware.loudspeaker.name}")
        yield Static(sides(title, Text(devices, FAINT)), id="title")
        yield self._talk
        yield self._typing
        yield self._status
        yield Footer()

    def on_mount(self) -> None:
        self.set_interval(1 / FRAMES_PER_SECOND, self._draw)

    def on_input_submitted(self, typed: Input.Submitted) -> None:
        self._phone.do(self._call.say, typed.value)
        self._stop_typing()

    def action_mute(self) -> None:
        self._phone.do(self._call.toggle_mute)

    def action_talk(self) -> None:
        self._phone.do(self._call.press_to_talk)

    def action_push_to_talk(self) -> None:
        self._phone.do(self._call.toggle_push_to_talk)

    def action_interrupt(self) -> None:
        self._phone.do(self._call.interrupt)

    def action_type(self) -> None:
        self._typing.display = True
        self.set_focus(self._typing)

    def action_escape(self) -> None:
        if self._typing.display:
            self._stop_typing()
        else:
            self.action_interrupt()

    def _stop_typing(self) -> None:
        self._typing.clear()
        self._typing.display = False
        self.set_focus(self._talk)

    def _draw(self) -> None:
        if self._phone.has_ended or self._stop.is_set():
            self.exit()
            return
        if (status := draw_status(self._call)) != self._shown_status:
            self._shown_status = status
            self._status.update(sides(*status), layout=False)
        entries = self._call.transcript.entries.copy()
        for key in self._shown.keys() - entries.keys():
            self._shown.pop(key)[1].remove()
        for key, entry in entries.items():
            if key not in self._shown or self._shown[key][0] is not entry:
                self._show(key, entry)
        if self._talk.max_scroll_y and not self._talk.is_anchored:
            self._talk.anchor()  # follow the newest words, unless the user has scrolled back

    def _show(self, key: str, entry: Entry) -> None:
        if key in self._shown:
            widget = self._shown[key][1]
        else:
            self._talk.mount(widget := Static())
        widget.update(draw_entry(entry))
        widget.display = bool(entry.text.strip())
        self._shown[key] = entry, widget
