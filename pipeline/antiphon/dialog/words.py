"""The words that steer a conversation rather than say something, for each language."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from antiphon.scripts import KANA_AND_HAN

# A word, or one character of a script that is written without spaces.
_TOKEN = re.compile(rf"[{KANA_AND_HAN}]|[^\W_{KANA_AND_HAN}]+")

Phrases = frozenset[tuple[str, ...]]


def tokens(text: str) -> tuple[str, ...]:
    """Comparable words: no case or punctuation, and "hmmm" is "hm"."""
    plain = re.sub(r"['’]", "", text.casefold())
    return tuple(re.sub(r"([mh])\1+", r"\1", token) for token in _TOKEN.findall(plain))


def phrases(texts: Iterable[str]) -> Phrases:
    return frozenset(filter(None, map(tokens, texts)))


def beyond(said: tuple[str, ...], known: Phrases) -> tuple[str, ...]:
    """What is left of `said` once every known phrase is taken out of it."""
    rest, at = [], 0
    while at < len(said):
        length = max((len(phrase) for phrase in known if said[at : at + len(phrase)] == phrase), default=0)
        if not length:
            rest.append(said[at])
        at += length or 1
    return tuple(rest)


@dataclass(frozen=True)
class Words:
    acknowledgements: Phrases = frozenset()  # over a reply: "I am listening"
    answers: Phrases = frozenset()  # acknowledgements too, except after a question
    stop: Phrases = frozenset()  # over a reply: "be quiet"
    objections: Phrases = frozenset()  # over a reply: a turn, however doubtfully it was heard
    unfinished: Phrases = frozenset()  # a turn seldom ends on these
    introductions: Phrases = frozenset()  # nor on a name after these
    greetings: Phrases = frozenset()
    digits: Phrases = frozenset()

    def is_stop(self, text: str) -> bool:
        """Whether `text` asks for silence and nothing else: "okay, stop" does, "stop the timer" does not."""
        said, polite = tokens(text), self.acknowledgements | self.answers
        # A last "p", "t" or "k" is often swallowed, or released only after the pause that is transcribed.
        clipped = {(word[:-1],) for word, *more in self.stop if not more and re.search(r"...[ptk]$", word)}
        return bool(beyond(said, polite)) and not beyond(said, polite | self.stop | clipped)


_LISTS = {
    "en": {
        "acknowledgements": "mm, hm, mhm, mm-hm, uh-huh, uh, um, ah, aha, oh, ooh, huh, ha, haha, wow, "
        "i see, got it, go on, cool, nice, great, good, interesting, thanks, thank you, makes sense, true, "
        "please, perfect, wonderful, excellent, awesome, amazing, fantastic, brilliant, lovely, gotcha, "
        "understood, i know, i understand, very good, very much, thanks a lot, that's good, that's great",
        "answers": "yes, yeah, yep, yup, ya, yea, ok, o.k., okay, kay, right, that's right, alright, "
        "all right, sure, fine, exactly, correct, of course, certainly, absolutely, definitely, indeed, "
        "sounds good",
        "stop": "stop, stop it, stop talking, wait, wait a second, wait a minute, wait a moment, hold on, "
        "hang on, one moment, one second, just a moment, just a second, be quiet, quiet, shut up, shush, "
        "enough, that's enough",
        "objections": "no, nope, wrong",
        "unfinished": "um, uh, er, erm, hm, and, or, but, because, if, so, the, a, an, my, your, our, their, "
        "to, of, with, from, at, into, than, i, i'm, i'd, i'll, it's, that's, i want, i need, i'd like, "
        "would like, name is, number is, address is, code is",
        "greetings": "hi, hello, hey, good morning, good afternoon, good evening",
        "introductions": "my name is, my name's, this is",
        "digits": "zero, one, two, three, four, five, six, seven, eight, nine",
    },
    "zh": {
        "acknowledgements": "嗯, 恩, 哦, 噢, 啊, 呃, 哈, 明白, 明白了, 知道了, 谢谢, 请",
        "answers": "对, 对的, 是, 是的, 好, 好的, 行, 可以, 没错",
        "stop": "停, 停一下, 停下, 停止, 等一下, 等等, 稍等, 别说了, 安静",
        "objections": "不, 不对, 不是",
        "unfinished": "嗯, 呃, 那个, 这个, 然后, 还有, 但是, 因为, 所以, 如果, 和, 或者, 就是, 我想, 我要",
        "greetings": "你好, 您好, 喂",
        "introductions": "我叫, 我是",
        "digits": "零, 一, 幺, 二, 三, 四, 五, 六, 七, 八, 九",
    },
    "de": {
        "acknowledgements": "mm, hm, mhm, aha, ach so, äh, ähm, oh, verstehe, danke, bitte",
        "answers": "ja, ok, okay, genau, richtig, gut, klar, stimmt",
        "stop": "stopp, stop, halt, warte, moment, einen moment, ruhe, hör auf",
        "objections": "nein, falsch",
        "unfinished": "äh, ähm, und, oder, aber, weil, dass, der, die, eine, einen, mein, meine, für, von",
        "greetings": "hallo, guten tag, guten morgen",
        "introductions": "mein name ist, ich heiße",
        "digits": "null, eins, zwei, zwo, drei, vier, fünf, sechs, sieben, acht, neun",
    },
    "es": {
        "acknowledgements": "mm, hm, mhm, ajá, ah, oh, eh, ya, entiendo, gracias, por favor",
        "answers": "sí, ok, okay, vale, claro, bueno, bien, de acuerdo, exacto",
        "stop": "para, alto, basta, espera, un momento, silencio, cállate",
        "objections": "no",
        "unfinished": "eh, em, y, o, pero, porque, que, el, la, los, las, un, una, mi, de, con, en",
        "greetings": "hola, buenos días, buenas tardes",
        "introductions": "me llamo, mi nombre es",
        "digits": "cero, uno, dos, tres, cuatro, cinco, seis, siete, ocho, nueve",
    },
    "fr": {
        "acknowledgements": "mm, hm, mhm, ah, oh, euh, je vois, merci, s'il te plaît, s'il vous plaît",
        "answers": "oui, ouais, ok, okay, d'accord, bien, exactement, voilà",
        "stop": "stop, arrête, arrêtez, attends, attendez, un instant, silence, tais-toi",
        "objections": "non",
        "unfinished": "euh, et, ou, mais, parce que, que, le, la, les, un, une, mon, ma, de, avec, pour",
        "greetings": "bonjour, bonsoir, salut",
        "introductions": "je m'appelle",
        "digits": "zéro, un, deux, trois, quatre, cinq, six, sept, huit, neuf",
    },
}


def words_for(language: str, **replacements: Iterable[str] | None) -> Words:
    """The language's lists, but for those replaced. Where it has none, any word interrupts."""
    built_in = _LISTS.get("en" if language == "auto" else language, {})
    lists = {name: phrases(text.split(", ")) for name, text in built_in.items()}
    lists |= {name: phrases(texts) for name, texts in replacements.items() if texts is not None}
    return Words(**lists)
