"""Pipecat's own Realtime service, given the server's address and some lines to say. Prints what it gets."""

import asyncio
import sys

from pipecat.adapters.schemas.function_schema import FunctionSchema
from pipecat.adapters.schemas.tools_schema import ToolsSchema
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.realtime import events
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.workers.runner import WorkerRunner


class Printer(FrameProcessor):
    def __init__(self):
        super().__init__()
        self.ended = asyncio.Queue()

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.TTSTextFrame):
            print("said:", frame.text, flush=True)
        elif isinstance(frame, frames.LLMFullResponseEndFrame):
            self.ended.put_nowait(None)
        await self.push_frame(frame, direction)


async def weather(call):
    print("tool:", call.arguments["city"], flush=True)
    await call.result_callback("Sunny")


async def main(url, first, *later):
    llm, printer = OpenAIRealtimeLLMService(api_key="unused", base_url=url), Printer()
    llm.register_function("weather", weather)
    tool = FunctionSchema("weather", "The weather in a city.", {"city": {"type": "string"}}, ["city"])
    turns = LLMContextAggregatorPair(LLMContext([{"role": "user", "content": first}], ToolsSchema([tool])))
    worker = PipelineWorker(Pipeline([turns.user(), llm, printer, turns.assistant()]))
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await worker.queue_frame(frames.LLMRunFrame())
    for _ in ("the call", "its result"):
        await printer.ended.get()
    for line in later:
        content = [events.ItemContent(type="input_text", text=line)]
        item = events.ConversationItem(type="message", role="user", content=content)
        await llm.send_client_event(events.ConversationItemCreateEvent(item=item))
        await llm.send_client_event(events.ResponseCreateEvent())
        await printer.ended.get()
    await worker.cancel()
    await running


asyncio.run(main(*sys.argv[1:]))
