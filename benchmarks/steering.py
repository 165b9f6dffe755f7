"""Fits the classifier for turns that need something outside the conversation, and writes its weights.

    pip install scikit-learn
    python benchmarks/steering.py FILE.jsonl.gz...

Each row of a file has `text`, a request to an assistant. The patterns below label the plain cases among them,
and answers_data/outside.toml adds harder ones.
"""

import argparse
import gzip
import json
import random
import re
import tomllib
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from antiphon.engines.llm.steering import intent
from antiphon.engines.llm.steering.encoder import SentenceEncoder, fetch_encoder
from antiphon.engines.runtime.store import ModelStore

OUTSIDE = re.compile(
    r"^(please |can you |could you )?(turn|switch|dim|set|play|remind|wake|send|text|call|email|book"
    r"|order|cancel|schedule|delete|remove|pause|mute|lock"
    r"|open|start|reserve|transfer|pay|add (?!\d)|put)\b"
    r"|\bmy (calendar|alarms?|lists?|e?mails?|inbox|account|balance|order|flight"
    r"|reminders?|bill|playlist|phone)\b"
    r"|\b(weather|forecast|traffic|news|near me|stock price|going to rain|will it (rain|snow))\b"
)
TALK = re.compile(
    r"^(who (was|wrote|invented|discovered|painted|made)"
    r"|why (do|is|are) (?!my|the card)|define|explain|describe"
    r"|spell|translate|convert|how (do|would) (i|you) (make|cook|bake|say|spell|get rid)"
    r"|how many \w+ (are )?in"
    r"|what (is|are|'s) (the (capital|meaning|definition|square|population|largest|sum)|an? |your |\d)"
    r"|what does \w+ mean|(tell|give) me (a|some|about|something)"
    r"|how (tall|big|deep|old)|suggest|are you|do you like"
    r"|thank|hello|good ?bye|what time is it|what('s| is) (today's|the) date|what day)"
)
FROM_EACH_KIND = 2000
WRITTEN_WEIGHT = 6
WORD_SCALE = 0.2  # of a word's feature, beside an embedding of length 1


def labelled(paths):
    """(text, is outside, weight)"""
    written = tomllib.loads(
        Path(__file__).with_name("answers_data").joinpath("outside.toml").read_text("utf-8")
    )
    rows = [
        (text, kind == "outside", WRITTEN_WEIGHT)
        for kind, texts in written.items()
        for text in re.split(r" \| |\n", texts.strip())
    ]
    texts = sorted(
        {
            json.loads(line)["text"].lower()
            for path in paths
            for line in gzip.decompress(path.read_bytes()).splitlines()
        }
    )
    for wanted, unwanted in ((OUTSIDE, TALK), (TALK, OUTSIDE)):
        plain = [text for text in texts if wanted.search(text) and not unwanted.search(text)]
        chosen = random.Random(0).sample(plain, min(len(plain), FROM_EACH_KIND))
        rows += [(text, wanted is OUTSIDE, 1) for text in chosen]
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    texts, labels, weights = map(np.array, zip(*labelled(parser.parse_args().files), strict=True))
    encoder, words = (
        SentenceEncoder(fetch_encoder(ModelStore())),
        CountVectorizer(analyzer=intent.cues_in, min_df=4),
    )
    meanings = np.array([encoder.embed(text) for text in texts])
    table = np.hstack([meanings, WORD_SCALE * words.fit_transform(texts).toarray()])
    model, fitting = LogisticRegression(C=2, max_iter=500), {"sample_weight": weights}
    right = cross_val_predict(model, table, labels, cv=5, params=fitting) == labels
    written, others = right[weights > 1].mean(), right[weights == 1].mean()
    print(f"cross-validated: {written:.1%} of the written examples, {others:.1%} of the rest")
    meaning, cues = np.split(model.fit(table, labels, **fitting).coef_[0], [meanings.shape[1]])
    fitted = {
        "bias": round(model.intercept_[0], 2),
        "meaning": meaning.round(2).tolist(),
        "cues": dict(zip(words.get_feature_names_out(), (WORD_SCALE * cues).round(2).tolist(), strict=True)),
    }
    Path(intent.__file__).with_name(intent.WEIGHTS_FILE).write_text(
        json.dumps(fitted, separators=(",", ":")) + "\n"
    )


if __name__ == "__main__":
    main()
