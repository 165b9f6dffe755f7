"""Opens each stage's engine and its fallback, warms them, and puts them behind deadlines and breakers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from antiphon.engines.asr.choice import open_asr
from antiphon.engines.breaker import Breaker
from antiphon.engines.deadline import Deadline
from antiphon.engines.failover import Candidate, Failover, as_named
from antiphon.engines.fetching import fetch_embedded
from antiphon.engines.llm.choice import open_llm
from antiphon.engines.opening import Opened, Resources, aside
from antiphon.engines.trials import trial, warm
from antiphon.engines.tts.choice import open_tts
from antiphon.engines.tts.language import check_language
from antiphon.engines.tts.traits import traits_of
from antiphon.errors import AntiphonError, EngineError
from antiphon.settings import EngineSettings, Settings

OPENERS: dict[str, Callable[[Any, Resources], Awaitable[Opened[Any]]]] = {
    "asr": open_asr,
    "llm": open_llm,
    "tts": open_tts,
}


@dataclass
class Post:
    """A place for one engine: a stage's first, or its fallback."""

    stage: str
    name: str
    settings: Settings  # in which this engine is the stage's own
    opened: Opened[Any] | None = None
    fault: EngineError | None = None  # a server's, at start-up

    @property
    def section(self) -> EngineSettings:
        section: EngineSettings = getattr(self.settings, self.stage)
        return section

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
    stages = {stage: _posts_for(stage, settings, engine) for stage, engine in own.items()}
    vacant = [post for posts in stages.values() for post in posts if post.opened is None]
    # Servers first, so that a wrong address is reported before a long download, not after it.
    for post in vacant:
        if post.section.is_remote:
            await _fill(post, resources)
            if all(other.fault for other in stages[post.stage]):
                raise EngineError(". Then ".join(str(other.fault) for other in stages[post.stage]))
    local = [post for post in vacant if post.opened is None]
    for post in local:
        await _named(post, aside(partial(fetch_embedded, post.settings, resources.store, [post.stage])))
    # All of them are waited for, since a process cannot safely exit around a loading thread.
    for result in await asyncio.gather(*(_fill(post, resources) for post in local), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
    return stages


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


def _posts_for(stage: str, settings: Settings, own: object | None) -> list[Post]:
    posts = [Post(stage, stage, settings, None if own is None else Opened(own, type(own).__name__, "own"))]
    if fallback := settings.fallback.behind(stage, getattr(settings, stage)):
        posts.append(Post(stage, f"fallback.{stage}", settings.model_copy(update={stage: fallback})))
    return posts


async def _fill(post: Post, resources: Resources) -> None:
    post.opened = await _named(post, OPENERS[post.stage](post.section, resources))
    if post.stage == "tts":
        check_language(traits_of(post.engine), post.settings, post.name)
    try:
        await _named(post, warm(post.stage, post.engine, post.settings))
    except EngineError as error:
        if not post.section.is_remote:
            raise  # unlike a server, it will not mend by itself
        post.fault = error


async def _named(post: Post, work: Awaitable[Any]) -> Any:
    try:
        return await work
    except AntiphonError as error:
        error.args = (as_named(post.name, str(error)),)
        raise
