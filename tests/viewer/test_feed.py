import codecs
import random

import pytest

from antiphon_app.viewer import feed
from antiphon_app.viewer.feed import Feed
from tests.viewer.records import append, line, timed


def read(folder, cursor=None):
    news = Feed(folder, cursor or {})
    return [record["turn"] for record in news.records()], news


def test_a_missing_folder_and_the_repositorys_sample_are_no_turns(tmp_path):
    assert read(tmp_path / "absent")[0] == []
    append(tmp_path / "sample.jsonl", timed(1))
    assert read(tmp_path)[0] == []


def test_only_what_follows_the_cursor_is_read(tmp_path, monkeypatch):
    append(tmp_path / "a.jsonl", timed(1))
    append(tmp_path / "b.jsonl", timed(2))
    _, first = read(tmp_path)
    append(tmp_path / "b.jsonl", timed(3))
    append(tmp_path / "c.jsonl", timed(4))
    opened, really_open = [], type(tmp_path).open
    monkeypatch.setattr(
        type(tmp_path), "open", lambda path, mode: opened.append(path.name) or really_open(path, mode)
    )
    assert read(tmp_path, first.cursor)[0] == [4, 3]
    assert set(opened) == {"b.jsonl", "c.jsonl"}


@pytest.mark.parametrize("seed", range(5))
def test_each_turn_comes_once_wherever_writes_and_blocks_are_cut(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(feed, "BLOCK", chance.randint(7, 300))
    content = (
        codecs.BOM_UTF8 + b"".join(line(timed(n)).replace(b"\n", b"\r\n\r\n") for n in range(20)).strip()
    )
    seen, cursor = [], {}
    while content:
        cut = chance.randint(1, 400)
        append(tmp_path / "a.jsonl", content[:cut])
        content = content[cut:]
        turns, news = read(tmp_path, cursor)
        seen, cursor = turns + seen, news.cursor
        assert news.skipped == 0
    assert seen == list(reversed(range(20)))


def test_the_newest_turns_of_servers_that_share_a_folder_fill_the_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "MOST_TURNS", 4)
    for turn in range(20):
        append(tmp_path / f"{turn % 3}.jsonl", timed(turn))
    turns, news = read(tmp_path)
    assert turns == [19, 18, 17, 16, 15]
    assert read(tmp_path, news.cursor)[0] == []


def test_torn_foreign_and_newer_lines_are_counted_and_kept_back(tmp_path):
    append(tmp_path / "a.jsonl", timed(1), b'{"version": 1, "call\n', {"a": 1}, timed(2) | {"version": 2})
    turns, news = read(tmp_path)
    assert (turns, news.skipped, news.has_newer_version) == ([1], 3, True)


def test_a_file_that_shrank_is_read_again_and_one_that_expired_is_forgotten(tmp_path):
    append(tmp_path / "a.jsonl", timed(1))
    turns, news = read(tmp_path, {"a.jsonl": 10**6, "gone.jsonl": 5})
    assert (turns, list(news.cursor)) == ([1], ["a.jsonl"])
