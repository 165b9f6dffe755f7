import subprocess
import sys

import pytest

from antiphon.engines.runtime.store import ModelStore, Source
from antiphon.errors import ModelError

BUILDER = """
import sys, pathlib
from antiphon.engines.runtime.store import ModelStore, Source

def build(folder):
    (folder / "weights").write_text("first half")
    print("building", flush=True)
    sys.stdin.readline()
    (folder / "weights").write_text("whole")

ModelStore(pathlib.Path(sys.argv[1])).prepare("test-1", Source("owner/model", "asr.model"), build)
"""


def write_weights(folder):
    (folder / "weights").write_text("whole")


def never(folder):
    raise AssertionError("it was built again")


def test_a_builder_killed_half_way_leaves_no_partial_model_and_no_stale_lock(tmp_path):
    def start():
        command = [sys.executable, "-c", BUILDER, str(tmp_path)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with start() as first:
        assert "building\n" in iter(first.stdout.readline, "")
        with start() as second:
            assert not ModelStore(tmp_path).stored()
            first.kill()
            second.communicate("\n", timeout=60)
    folder = ModelStore(tmp_path).prepare("test-1", Source("owner/model", "asr.model"), never)
    assert (folder / "weights").read_text() == "whole"
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == [folder]


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("w")])
def test_a_missing_or_cut_file_is_named(tmp_path, damage):
    store, source = ModelStore(tmp_path), Source("owner/model", "asr.model")
    damage(store.prepare("test-1", source, write_weights) / "weights")
    with pytest.raises(ModelError, match="weights is missing or damaged"):
        store.prepare("test-1", source, never)


def test_a_local_model_is_converted_again_when_it_changes(tmp_path):
    original, store = tmp_path / "model", ModelStore(tmp_path / "cache")
    original.mkdir()
    (original / "a").write_text("1")
    first = store.prepare("test-1", Source(str(original), "llm.model"), write_weights)
    (original / "a").write_text("22")
    assert store.prepare("test-1", Source(str(original), "llm.model"), write_weights) != first


def test_an_unusable_cache_folder_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ModelError, match=r"models\.dir"):
        ModelStore(tmp_path / "file").prepare("test-1", Source("owner/model", "asr.model"), write_weights)


def as_released(folder):
    (folder / "antiphon.json").write_text('{"kind": "test-1", "name": "m", "files": {"weights": 5}}')


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "weights").write_text("wh0le"),
        lambda folder: (folder / "antiphon.json").write_text('{"kind": "te'),
        lambda folder: (as_released(folder), (folder / "weights").write_bytes(bytes(5))),
    ],
    ids=["one byte", "cut-off manifest", "zeroed, with no digests"],
)
def test_damage_is_found_and_mended(tmp_path, damage):
    def prepare(build, **options):
        return ModelStore(tmp_path, **options).prepare("test-1", Source("owner/model", "asr.model"), build)

    damage(prepare(write_weights))
    with pytest.raises(ModelError, match="damaged; run `antiphon models pull`"):
        prepare(never, thorough=True)
    assert len(ModelStore(tmp_path).stored()) == 1
    assert (prepare(write_weights, mends=True) / "weights").read_text() == "whole"
    prepare(never, mends=True)
