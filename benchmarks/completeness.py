"""Fits the model that tells finished words from unfinished ones, and writes its weights into the package.

    pip install scikit-learn
    python benchmarks/completeness.py FILE.jsonl.gz...

Each row has `text`, a whole turn, and `before`, what the assistant had said. Every start of a turn is an
example of unfinished words. A tenth of the turns is held out, to report on.
"""

import argparse
import gzip
import json
import zlib
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from antiphon.listen import completeness as model

FEWEST_USES = 5  # of a feature, so that no weight holds one person's words
SMALLEST_WEIGHT = 0.05


def examples(paths):
    """Yields (is held out, features, is finished)."""
    for path in paths:
        with gzip.open(path, "rt", encoding="utf-8") as file:
            for row in map(json.loads, file):
                words, before = model.words_of(row["text"]), row["before"].strip()
                asked = before.endswith("?") or (bool(before) and " " not in before)  # or an item's name
                is_held_out = zlib.crc32(" ".join(words).encode()) % 10 == 0
                for length in range(1, len(words) + 1):
                    yield is_held_out, model.features(words[:length], asked), length == len(words)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    held_out, features, finished = zip(*examples(parser.parse_args().files), strict=True)
    held_out, finished = np.array(held_out), np.array(finished)
    names = CountVectorizer(analyzer=list, min_df=FEWEST_USES)
    table = names.fit_transform(features)
    fitted = LogisticRegression(l1_ratio=1, C=0.4, solver="liblinear", tol=1e-3, random_state=0)
    fitted.fit(table[~held_out], finished[~held_out])
    kept = np.where(np.abs(fitted.coef_[0]) < SMALLEST_WEIGHT, 0, fitted.coef_[0].round(2))
    weights = {name: float(w) for name, w in zip(names.get_feature_names_out(), kept, strict=True) if w}
    weights["bias"] = round(float(fitted.intercept_[0]), 2)
    target = Path(model.__file__).with_name(model.WEIGHTS_FILE)
    target.write_text(json.dumps(weights, separators=(",", ":"), ensure_ascii=False) + "\n", "utf-8")
    area = roc_auc_score(finished[held_out], table[held_out] @ kept)
    print(f"{len(weights)} weights in {target.stat().st_size // 1000} kB")
    print(f"held-out area under the ROC curve: {area:.3f}")


if __name__ == "__main__":
    main()
