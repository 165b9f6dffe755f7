"""Opens each stage's engine and its fallback, warms them, and puts them behind deadlines and breakers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from antiphon.engines.asr.choice import open_asr
from antiphon.engines.capabilities import traits_of
from antiphon.engines.fetching import fetch_model
from antiphon.engines.llm.choice import open_llm
from antiphon.engines.resilience.breaker import Breaker
from antiphon.engines.resilience.deadline import Deadline
from antiphon.engines.resilience.failover import Candidate, Failover, as_named
from antiphon.engines.roster import Entry, roster
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.engines.trials import trial, warm
from antiphon.engines.tts.choice import open_tts
from antiphon.engines.tts.language import check_language
from antiphon.errors import AntiphonError, EngineError
from antiphon.settings import Settings

OPENERS: dict[str, Callable[[Any, Resources], Awaitable[Opened[Any]]]] = {
    "asr": open_asr,
    "llm": open_llm,
    "tts": open_tts,
}


@dataclass(frozen=True)
class Post(Entry):
    """An entry of the roster, with its engine once that is open."""

    opened: Opened[Any] | None = None
    fault: EngineError | None = None  # a server's, at start-up

    @property
    def engine(self) -> Any:
        assert self.opened
        return self.opened.engine

    def describe(self) -> dict[str, str | None]:
        assert self.opened
        return {"engine": self.section.engine, "model": self.opened.model, "device": self.opened.device}


async def open_stages(
    settings: Settings, resources: Resources, own: Mapping[str, object | None]
) -> dict[str, list[Post]]:
    """For each stage that `own` names, its engine and then any fallback. None means what the settings say."""
    posts = {entry.name: Post(**vars(entry)) for entry in roster(settings) if entry.stage in own}
    for stage, engine in own.items():
        if engine is not None:
            posts[stage] = replace(posts[stage], opened=Opened(engine, type(engine).__name__, "own"))

    def of(stage: str) -> list[Post]:
        return [post for post in posts.values() if post.stage == stage]

    # Servers first, so that a wrong address is reported before a long download, not after it.
    for post in [post for post in posts.values() if post.opened is None and post.section.is_remote]:
        posts[post.name] = await _filled(post, resources)
        if all(other.fault for other in of(post.stage)):
            raise EngineError(". Then ".join(str(other.fault) for other in of(post.stage)))
    local = [post for post in posts.values() if post.opened is None]
    for post in local:
        await _named(post, in_thread(partial(fetch_model, post.stage, post.settings, resources.store)))
    # All of them are waited for, since a process cannot safely exit around a loading thread.
    for result in await asyncio.gather(*(_filled(post, resources) for post in local), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        posts[result.name] = result
    return {stage: of(stage) for stage in own}


def failover_for(
    posts: Sequence[Post], resources: Resources, serving: Sequence[Any] | None = None
) -> Failover[Any]:
    """`serving` are wrappers to give callers in place of the engines, which probes still reach directly."""
    candidates = []
    for post, engine in zip(posts, serving or [post.engine for post in posts], strict=True):
        faults, key = post.settings.faults, f"{post.stage}_deadline_s"
        deadline = Deadline(post.name, getattr(faults, key), f"faults.{key}")
        may_have_effects = post.stage == "llm" and post.describe()["device"] == "own"
        candidate = Candidate(post.name, engine, deadline, repeatable=not may_have_effects)
        # Without a fallback a breaker could only refuse callers whom the engine might have served.
        if len(posts) > 1 and candidate.repeatable:
            probe = partial(candidate.passes, partial(trial, post.stage, post.engine, post.settings))
            candidate.breaker = Breaker(post.name, probe, faults.probe_after_s)
            resources.stack.push_async_callback(candidate.breaker.aclose)
            if post.fault:
                candidate.breaker.open(str(post.fault))
        candidates.append(candidate)
    return Failover(*candidates)


async def _filled(post: Post, resources: Resources) -> Post:
    post = replace(post, opened=await _named(post, OPENERS[post.stage](post.section, resources)))
    if post.stage == "tts":
        check_language(traits_of(post.engine), post.settings, post.name)
    try:
        await _named(post, warm(post.stage, post.engine, post.settings))
    except EngineError as error:
        if not post.section.is_remote:
            raise  # unlike a server, it will not mend by itself
        return replace(post, fault=error)
    return post


async def _named(post: Post, work: Awaitable[Any]) -> Any:
    try:
        return await work
    except AntiphonError as error:
        error.args = (as_named(post.name, str(error)),)
        raise
