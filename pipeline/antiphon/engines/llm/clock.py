"""Tells the LLM the date and time, beside a question that may need them.

In the instructions, a clock would empty the prefix cache every minute. On every turn, it would cost a small
model a tenth of a second, and distract it.
"""

import calendar
import re
from dataclasses import replace
from datetime import datetime, timedelta

from antiphon.engines.llm.excerpt import both_ends
from antiphon.messages import Message

_TIME = re.compile(
    r"\b(what time(?! (do|does|did|will|should|can|are|is (the|my|your)) )"
    r"|what('s| is| was) the time|(the|current|exact|local) time\b(?! (of|for|it|when|to))"
    r"|time is it|time it is|o'clock|how (late|long until|long till)"
    r"|(open|closed) (right )?now"
    r"|am or pm|morning or|uhr|uhrzeit|wie spät"
    r"|hora|horas|heure|che ore|hoe laat|godzina|который час|время)\b"
    r"|几点|时间|何時|몇 시",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"\b(date|today|tonight|tomorrow|yesterday"
    r"|(what|which|this|next|last|current) (day|weekday|week|month|year)"
    r"|the (day|month|year)|weekend|how many days|(is it|it's|next|this) \w+day"
    r"|datum|heute|morgen|gestern|welcher tag|fecha|hoy|mañana|ayer|qué día|aujourd'hui|demain|hier|quel jour"
    r"|oggi|domani|hoje|amanhã|vandaag|dzisiaj|jutro|сегодня|завтра|число)\b"
    r"|今天|明天|昨天|几号|星期|周几|日期|今年|今日|明日|오늘|내일",
    re.IGNORECASE,
)
_ONLY_THE_TIME = re.compile(r"time( is it| it is)?( right)?( now)?(,? please)?\W*\Z", re.IGNORECASE)
_OTHER_DAYS = {"tomorrow": ("is", 1), "yesterday": ("was", -1)}


def with_clock(messages: list[Message], now: datetime) -> list[Message]:
    asked = max((at for at, message in enumerate(messages) if message.role == "user"), default=None)
    if asked is None or not (facts := _facts(both_ends(messages[asked].text), now)):
        return messages
    question = replace(messages[asked], text=f"({' '.join(facts)}) {messages[asked].text}")
    return [*messages[:asked], question, *messages[asked + 1 :]]


def without_clock(text: str) -> str:
    return re.sub(r"\A\((?:The time now|Today) is [^()]*\) ", "", text)


def plain_time(text: str) -> str | None:
    """The clock's reading, if `text` has one and asks for nothing else."""
    told = re.match(r"\(The time now is (\d+:\d+ [AP]M)\.\) ", text)
    return told[1] if told and _ONLY_THE_TIME.search(text) else None


def _facts(question: str, now: datetime) -> list[str]:
    question, facts = question.replace("’", "'"), []
    if _TIME.search(question):
        facts.append(f"The time now is {now.hour % 12 or 12}:{now:%M} {'AM' if now.hour < 12 else 'PM'}.")
    if _DATE.search(question):
        facts.append(f"Today is {_day(now)}.")
    for name, (verb, days) in _OTHER_DAYS.items():
        if name in question.lower():  # a small model cannot count days
            facts.append(f"{name.title()} {verb} {_day(now + timedelta(days))}.")
    return facts


def _day(day: datetime) -> str:
    return f"{calendar.day_name[day.weekday()]}, {calendar.month_name[day.month]} {day.day}, {day.year}"
