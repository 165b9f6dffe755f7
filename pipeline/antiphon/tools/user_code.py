"""Runs a function that a user wrote, so that whatever it does is an ordinary result or exception."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable

from antiphon.engines.runtime.opening import in_thread


async def run_user_code(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """A plain function gets a thread of its own: a hung one then holds up neither others nor the exit."""

    def call() -> object:
        try:
            return function(*args, **kwargs)
        except (
            SystemExit,
            StopIteration,
            asyncio.CancelledError,
        ) as error:  # none can cross to the event loop
            raise RuntimeError(f"it raised {error!r}") from error

    context = contextvars.copy_context()
    try:
        result = (
            call() if inspect.iscoroutinefunction(function) else await in_thread(lambda: context.run(call))
        )
        return await result if inspect.isawaitable(result) else result
    except (SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError(f"it raised {error!r}") from error
