import pytest

from antiphon.engines.llm.embedded.fetch import KIND, fetch_llm, model_name
from antiphon.engines.runtime.store import ModelStore, Source
from antiphon.errors import ModelError
from antiphon.settings import DEFAULT_LLM, LlmSettings

OLDER = "HuggingFaceTB/SmolLM2-360M-Instruct"


def test_an_offline_machine_with_only_the_older_default_uses_it_and_says_so(tmp_path, monkeypatch, capsys):
    def offline(source):
        raise ModelError("cannot reach the hub")

    store = ModelStore(tmp_path)
    folder = store.prepare(KIND, Source(OLDER, "llm.model"), lambda _: None)
    monkeypatch.setattr(Source, "files", offline)
    assert fetch_llm(LlmSettings(), store) == folder
    assert model_name(LlmSettings(), folder) == OLDER
    assert "models pull" in capsys.readouterr().out
    with pytest.raises(ModelError, match="cannot reach"):
        fetch_llm(LlmSettings(model=DEFAULT_LLM), store)
