"""`antiphon models pull|list`"""

from argparse import Namespace

from antiphon.engines.resilience.failover import as_named
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.specs import EngineSpec, engine_specs, fetch_model, fetch_turn_model_if_any
from antiphon.errors import AntiphonError, ModelError
from antiphon.printable import printable
from antiphon.settings import Settings


def run(args: Namespace, settings: Settings) -> None:
    store = ModelStore(settings.models.dir, mends=args.action == "pull")
    if args.action == "pull":
        for spec in engine_specs(settings):
            if spec.has_model_files:
                _pull(spec, store)
        fetch_turn_model_if_any(settings, store, try_again=True)
    models = store.stored()
    print(f"In {store.root}:" if models else f"No models in {store.root}; run `antiphon models pull`.")
    for model in models:
        print(f"{model.size / 1e6:7.0f} MB  {printable(model.kind):<16} {printable(model.name)}")


def _pull(spec: EngineSpec, store: ModelStore) -> None:
    try:
        fetch_model(spec.stage, spec.settings, store)
    except AntiphonError as error:
        raise ModelError(as_named(spec.name, str(error))) from error
