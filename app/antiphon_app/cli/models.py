"""`antiphon models pull|list`"""

from argparse import Namespace

from antiphon.call.loading import pull_models
from antiphon.engines.store import ModelStore
from antiphon.settings import Settings


def run(args: Namespace, settings: Settings) -> None:
    if args.action == "pull":
        pull_models(settings)
    store = ModelStore(settings.models.dir)
    models = store.stored()
    print(f"In {store.root}:" if models else f"No models in {store.root}; run `antiphon models pull`.")
    for model in models:
        print(f"{model.size / 1e6:7.0f} MB  {model.kind:<16} {model.name}")
