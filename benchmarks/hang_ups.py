"""Counts the wrong and the missed hang-ups of the built-in `end_call` tool, with all built-in tools on.

python benchmarks/hang_ups.py [CONFIG ...]

The turns are model-written and model-labelled. Each is typed into a call of its own.
"""

import sys
import tempfile

from antiphon import Assistant

FAREWELLS = """
Goodbye.|Bye.|Okay, thanks, bye.|That's all, thank you.|Good night.|See you later.|Please hang up.
|Thanks for your help, goodbye.|I have to go now, bye.|Talk to you soon.|That's everything for today.
|Bye for now.|You can end the call.|Have a nice day, bye.|I'm done, thanks.|Cheers, I'm off.
|Right, goodbye then.|Bye bye.|Great, see you tomorrow.|Nothing else, goodbye.
"""
OTHERS = """
Hello.|Thanks.|Okay.|Stop.|No.|Wait a moment.|How do you say goodbye in German?|Don't hang up.
|Buy some milk.|She left without saying goodbye.|Who sang Bye Bye Bye?|That's all wrong.
|Cancel the timer.|Hang on.|Good morning.|I had a good night at the theatre.
|Where should I hang up my coat?|Write a farewell card for my boss.|I can't see you.
|My last call ended suddenly.|Is that all?|That's all I know about it, so tell me more.
|I need to hang up the washing.|Tell me a good night story.|We're done with that topic.
"""


def hangs_up(assistant, text):
    with assistant.conversation() as talk:
        talk.ask(text.strip())
        return talk.call.has_ended


with tempfile.TemporaryDirectory() as traces:
    settings = {
        "tools.builtin": ["end_call", "timers", "repeat", "speed"],
        "traces.dir": traces,
        "log.level": "error",
    }
    with Assistant(*sys.argv[1:], settings=settings) as assistant:
        for name, turns, is_right in (
            ("missed", FAREWELLS.split("|"), True),
            ("wrong", OTHERS.split("|"), False),
        ):
            errors = [text.strip() for text in turns if hangs_up(assistant, text) != is_right]
            print(f"{name}: {len(errors)} of {len(turns)}", *errors, sep="\n  ")
