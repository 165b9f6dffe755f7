"""The tools that a call has set going. Each runs once, whatever happens to the reply that called it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from antiphon import events
from antiphon.call.context import CallContext
from antiphon.call.response.generation import Round
from antiphon.dialog import facts
from antiphon.engines.runtime.job import Job, working_on
from antiphon.ids import new_id
from antiphon.messages import Message, ToolCall
from antiphon.tasks import Signal
from antiphon.trace.timeline import Span, Timeline

MALFORMED = "Error: the arguments were not a JSON object, so the tool was not run."


@dataclass(frozen=True)
class ToolRun:
    call: ToolCall
    span: Span
    by_client: bool


class ToolRuns:
    def __init__(self, call: CallContext) -> None:
        self.unspoken: list[Span] = []  # of results that came with no reply waiting for them
        self._running: dict[str, ToolRun] = {}
        self._awaited: dict[str, str | None] = {}  # by the live reply: each call, and where its result goes
        self._finished = Signal()
        self._call = call
        self._history = call.history
        self._tasks = call.tasks
        self._emit = call.emit
        self._tell = call.tell
        self._now = asyncio.get_running_loop().time

    def start(self, round: Round, reply_id: str, request_id: str, timeline: Timeline) -> bool:
        """Returns whether any call went to the client, which then asks for the next reply itself."""
        clients = {tool.name for tool in round.options.tools}
        if not round.options.continues_conversation:
            calls = [call for call in round.calls if call.name in clients]
            for call in calls:
                self._ask_client(self._with_own_id(call), reply_id, round.options.in_history)
            return bool(calls)
        # A model that is spoken to while a tool runs tends to call it again.
        running = {
            (run.call.name, run.call.arguments): run for run in self._running.values() if not run.by_client
        }
        runs = [
            running.get((call.name, call.arguments))
            or self._start(call, call.name in clients, reply_id, request_id)
            for call in round.calls
        ]
        timeline.spans += dict.fromkeys(run.span for run in runs)
        self._awaited = {run.call.id: self._history.last_id for run in runs if not run.by_client}
        return any(run.by_client for run in runs)

    @property
    def is_busy(self) -> bool:
        return any(not run.by_client for run in self._running.values())

    async def wait(self, say: Callable[[str], object]) -> None:
        """Has the filler of a tool that turns out slow said meanwhile, but only one."""
        fillers = (
            self._call.toolbox.filler_of(self._running[one].call.name)
            for one in self._awaited
            if one in self._running
        )
        for filler in sorted(filter(None, fillers), key=lambda filler: filler.after_s)[:1]:
            try:
                await asyncio.wait_for(self._finished.until(lambda: not self._awaited), filler.after_s)
            except TimeoutError:
                say(filler.text)
        await self._finished.until(lambda: not self._awaited)

    def stop_waiting(self) -> None:
        """The reply has ended, so what comes from now on is late."""
        self._awaited = {}

    def client_answered(self, call_id: str, result: str) -> None:
        if run := self._running.get(call_id):
            self._finish(run, result)
            self.unspoken.append(run.span)

    def _start(self, call: ToolCall, is_clients: bool, reply_id: str, request_id: str) -> ToolRun:
        call = self._with_own_id(call)
        run = ToolRun(
            call, Span("tool", self._now(), notes={"name": call.name}), is_clients and call.is_well_formed
        )
        # A client need never answer, so its calls are kept only for as long as history keeps them.
        self._running = {
            call_id: other
            for call_id, other in self._running.items()
            if not other.by_client or self._history.call(call_id)
        }
        self._running[call.id] = run
        self._emit(events.ToolStarted(call))
        if run.by_client:
            self._ask_client(call, reply_id)
        else:
            self._history.add_tool_message(new_id("item"), Message("assistant", "", (call,)), hidden=True)
            self._tasks.spawn(self._run(run, request_id, refused=is_clients))
        return run

    def _ask_client(self, call: ToolCall, reply_id: str, in_history: bool = True) -> None:
        item_id = new_id("item")
        if in_history:
            self._history.add_tool_message(item_id, Message("assistant", "", (call,)), hidden=False)
        self._emit(events.ToolRequested(reply_id, item_id, self._history.before(item_id), call))

    def _with_own_id(self, call: ToolCall) -> ToolCall:
        """Some servers number the calls of every reply from zero."""
        is_taken = call.id in self._running or self._history.call(call.id) or self._history.result(call.id)
        return replace(call, id=new_id("call")) if is_taken or not call.id else call

    async def _run(self, run: ToolRun, request_id: str, refused: bool) -> None:
        with working_on(Job(request_id=request_id, notes=run.span.notes, is_tool=True)):
            result = MALFORMED if refused else await self._call.toolbox.run(run.call)
        self._finish(run, result)
        is_late = run.call.id not in self._awaited
        message, after = Message("tool", result, answers=run.call.id), self._awaited.pop(run.call.id, None)
        self._history.add_tool_message(new_id("item"), message, hidden=True, after=after)
        self._finished.notify()
        if is_late:
            self.unspoken.append(run.span)
            self._tell(facts.ReplyOwed("tool"))

    def _finish(self, run: ToolRun, result: str) -> None:
        del self._running[run.call.id]
        run.span.end = self._now()
        self._emit(events.ToolFinished(run.call, result, run.span.end - run.span.start))
