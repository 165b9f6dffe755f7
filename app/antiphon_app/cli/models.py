"""`antiphon models pull|list`"""

from argparse import Namespace

from antiphon.engines.fetching import fetch_embedded, fetch_turn_model_if_any
from antiphon.engines.store import ModelStore
from antiphon.settings import Settings


def run(args: Namespace, settings: Settings) -> None:
    store = ModelStore(settings.models.dir)
    if args.action == "pull":
        fetch_embedded(settings, store)
        fetch_turn_model_if_any(settings, store, try_again=True)
    models = store.stored()
    print(f"In {store.root}:" if models else f"No models in {store.root}; run `antiphon models pull`.")
    for model in models:
        print(f"{model.size / 1e6:7.0f} MB  {model.kind:<16} {model.name}")
