"""LiveKit's own Realtime model, given the server's address and some lines to say. Prints what it gets."""

import asyncio
import sys

import aiohttp
from livekit import agents
from livekit.plugins import openai


@agents.function_tool
async def weather(city: str) -> str:
    """The weather in a city."""
    print("tool:", city, flush=True)
    return "Sunny"


async def main(url, *lines):
    async with aiohttp.ClientSession() as http:
        model = openai.realtime.RealtimeModel(base_url=url, api_key="unused", http_session=http)
        session = agents.AgentSession(llm=model)
        await session.start(agents.Agent(instructions="Be brief.", tools=[weather]))
        for line in lines:
            for event in (await session.run(user_input=line)).events:
                if event.type == "message":
                    print("said:", event.item.text_content, flush=True)
        await session.aclose()


asyncio.run(main(*sys.argv[1:]))
