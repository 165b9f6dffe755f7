import re
from pathlib import Path

import pytest

from antiphon.config import PROFILES, load_settings
from antiphon.errors import ConfigError
from antiphon.settings import Settings


def test_set_beats_the_environment_which_beats_files_which_beat_earlier_files(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('[llm]\nmodel = "file"\nmax_tokens = 10\ntemperature = 0.1\n')
    environ = {"ANTIPHON_LLM__MAX_TOKENS": "20", "ANTIPHON_LLM__TEMPERATURE": "0.2", "ANTIPHON_OTHER": "x"}
    llm = load_settings(["ollama", str(file)], ["llm.temperature=0.3"], environ).llm
    assert (llm.engine, llm.model, llm.max_tokens, llm.temperature) == ("openai", "file", 20, 0.3)


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("llm.system_prompt=Say a=b, then # stop", "Say a=b, then # stop"),
        ("llm.model=123", "123"),
        ('llm.model="quoted"', "quoted"),
        ("asr.language=en-GB", "en"),
        ("asr.hotwords=Rao, Leeds", ("Rao", "Leeds")),
        ('asr.hotwords=["Rao, Dr"]', ("Rao, Dr",)),
        ("turn.speculate=false", False),
        ("tts.pronunciations.Siobhan=Shivawn", {"Siobhan": "Shivawn"}),
        ("llm.extra_body.top_k=5", {"top_k": 5}),
        ('llm.extra_body={"top_k": 5}', {"top_k": 5}),
        (r"traces.dir=C:\new\traces", Path(r"C:\new\traces")),
    ],
)
def test_values_on_the_command_line(override, value):
    section, key = re.split("[.=]", override)[:2]
    assert getattr(getattr(load_settings([], [override], {}), section), key) == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    file = tmp_path / "windows.toml"
    file.write_bytes('[llm]\r\nsystem_prompt = "Grüß Gott"\r\n'.encode(encoding))
    assert load_settings([str(file)], [], {}).llm.system_prompt == "Grüß Gott"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("llm.modle=x", "no setting 'llm.modle'; did you mean 'llm.model'"),
        ("lmm.base_url=x", "did you mean 'llm.base_url'"),
        ("system_prompt=x", "did you mean 'llm.system_prompt'"),
        ("turn.words.en.stops=x", "did you mean 'turn.words.en.stop'"),
        ("llm.model", "write section.key=value"),
        ("server.port=http", "server.port should be a valid integer"),
        ("turn.eagerness=nan", "turn.eagerness should be"),
        ("tts.engine=piperr", "tts.engine should be 'embedded', 'kokoro'"),
        ("asr.engine=openai", "asr.base_url is needed"),
        ("asr.base_url=localhost:8000", "asr.base_url should be an address such as"),
    ],
)
def test_a_wrong_setting_is_named_with_its_fix(override, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load_settings([], [override], {})


def test_an_error_names_where_the_setting_came_from_and_never_its_value():
    with pytest.raises(ConfigError, match="ANTIPHON_LLM__APIKEY") as raised:
        load_settings([], [], {"ANTIPHON_LLM__APIKEY": "sk-secret"})
    assert "sk-secret" not in str(raised.value) + repr(load_settings([], ["llm.api_key=sk-secret"], {}))


@pytest.mark.parametrize("content", [None, b"[llm\n", b"[llm]\nmodle = 1\n"])
def test_a_bad_file_is_named(tmp_path, content):
    if content:
        (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(ConfigError, match=r"bad\.toml"):
        load_settings([str(tmp_path / "bad.toml")], [], {})


@pytest.mark.parametrize("profile", [path.stem for path in PROFILES.glob("*.toml")])
def test_each_profile_loads_and_changes_something(profile):
    assert load_settings([profile], [], {}) != Settings()
