"""`antiphon bench` as a user runs it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from antiphon.audio.pcm import CALL_RATE, to_wav
from antiphon_app.bench.mock_engines import reply_tokens
from antiphon_app.cli.main import main
from tests.bench.scripted import sound


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.wav").write_bytes(to_wav(sound(1), CALL_RATE))
    (tmp_path / "manifest.jsonl").write_text('{"file": "a.wav", "speech_start_s": 0, "speech_end_s": 1}')
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("FOLDER/nowhere", "name a folder of recordings"),
        ("FOLDER --calls 3", "--calls is not an option of `antiphon bench`"),
        ("FOLDER --plot FOLDER/plot.doc", "PNG, SVG or PDF"),
        ("FOLDER --url CLOSED --mock-engines", "leave out --url"),
        ("FOLDER --url CLOSED --eagerness 0.3", "low,medium,high"),
        ("FOLDER --url CLOSED", "cannot be reached"),
        ("load --recordings FOLDER --calls 1 --url CLOSED", "cannot be reached"),
        ("chunks --url CLOSED", "cannot be reached"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(folder, capsys, arguments, complaint):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{closed.getsockname()[1]}"
        given = [part.replace("FOLDER", str(folder)).replace("CLOSED", url) for part in arguments.split()]
        assert main(["bench", *given, "--set", f"traces.dir={folder}"]) == 1
    out, err = capsys.readouterr()
    assert not out and complaint in err.splitlines()[-1]
    assert not list(folder.glob("bench-*"))


def test_load_is_for_this_machine_only(folder, capsys, monkeypatch):
    monkeypatch.setattr("antiphon_app.cli.bench._run_leg", lambda leg: pytest.fail("it would have dialled"))
    assert main(["bench", "load", "--url", "server.invalid", "--set", f"traces.dir={folder}"]) == 1
    assert "only this machine" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", ["load --calls 1,5000", "--listen nan", "chunks --sizes tiny", "-n 0"])
def test_numbers_are_bounded(arguments, capsys):
    with pytest.raises(SystemExit):
        main(["bench", *arguments.split()])
    assert "number from" in capsys.readouterr().err


def test_the_mock_seldom_begins_two_replies_alike():
    assert len({"".join(reply_tokens()[:6]) for _ in range(100)}) > 90


@pytest.mark.models
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ctrl_c_in_a_real_run_gives_the_results_so_far_and_leaves_no_child(tmp_path):
    command = [sys.executable, "-m", "antiphon_app", "bench", "--mock-engines", "--json", "-n", "4"]
    command += ["--listen", "0.3", "--set", f"traces.dir={tmp_path}", "--set", "turn.model="]
    heed_ctrl_c = partial(
        signal.signal, signal.SIGINT, signal.SIG_DFL
    )  # a background job inherits ignoring it
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c) as bench:
        try:
            deadline = time.monotonic() + 120
            while sum(path.read_text().count("\n") for path in tmp_path.glob("*/*.jsonl")) < 2:
                assert bench.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            children = Path(f"/proc/{bench.pid}/task/{bench.pid}/children").read_text().split()
            os.kill(bench.pid, signal.SIGINT)
            figures = json.loads(bench.communicate(timeout=60)[0])
        finally:
            bench.kill()
    assert (bench.returncode, figures["complete"]) == (130, False)
    assert figures["turns"] >= 1 and figures["unanswered"] == 0
    assert figures["each_turn"][0]["reply"].startswith("Try ")
    assert Path(figures["plot"]).read_bytes().startswith(b"\x89PNG")
    assert len(children) == 2 and not any(Path("/proc", child).exists() for child in children)
