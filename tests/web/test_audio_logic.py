"""The resampler, the jitter buffer and the codec, run in Chromium with no device and no clock."""

from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from antiphon.audio.pcm import level_db
from antiphon_app.web.routes import STATIC
from tests.web.chromium import launch_options

pytestmark = pytest.mark.browser

MS = 24  # samples
RATES = [8000, 16_000, 22_050, 24_000, 44_100, 48_000, 96_000]
HELPERS = """async () => {
  for (const name of ["resampler", "jitter-buffer", "pcm"]) {
    Object.assign(window, await import(`/${name}.js`));
  }
  window.resample = ({ samples, from, to, blocks }) => {
    const resampler = new Resampler(from, to);
    const made = [];
    for (let turn = 0; samples.length; turn++) {
      made.push(...resampler.push(Float32Array.from(samples.splice(0, blocks[turn % blocks.length]))));
    }
    return made;
  };
  window.play = (steps) => {
    const buffer = new JitterBuffer();
    const heard = [];
    for (const [action, ms, item = "a"] of steps) {
      if (action === "push") buffer.push(item, new Float32Array(ms * 24).fill(1));
      if (action === "stop") buffer.stop();
      if (action === "pull") for (let at = 0; at < ms; at++) heard.push(...buffer.pull(24));
    }
    return [heard, buffer.position / 24, buffer.underruns];
  };
}"""


@pytest.fixture(scope="module")
def page():
    options = launch_options()
    with sync_playwright() as playwright, playwright.chromium.launch(**options) as browser:
        page = browser.new_page()
        page.route("**/", lambda route: route.fulfill(content_type="text/html", body=""))
        page.route("**/*.js", lambda route: route.fulfill(**script(route.request.url)))
        page.goto("http://antiphon.test/")
        page.evaluate(HELPERS)
        yield page


def script(url):
    return {"path": STATIC / "client" / urlsplit(url).path[1:], "content_type": "text/javascript"}


def sine(hertz, rate, seconds=0.05):
    return np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def resample(page, samples, source, target, blocks=(128,)):
    job = {"samples": samples.tolist(), "from": source, "to": target, "blocks": list(blocks)}
    return np.array(page.evaluate("job => resample(job)", job))


def play(page, *steps):
    """Returns what was heard, the position in ms, and the count of underruns."""
    heard, position, underruns = page.evaluate("steps => play(steps)", [list(step) for step in steps])
    return np.array(heard), position, underruns


def delay_ms(heard):
    return np.flatnonzero(heard)[0] / MS


@pytest.mark.parametrize("rate", RATES)
def test_speech_frequencies_pass_unchanged_both_ways(page, rate):
    for source, target in [(rate, 24_000), (24_000, rate)]:
        made = resample(page, sine(2500, source), source, target)
        error = (made - sine(2500, target)[: len(made)])[target // 100 :]
        assert len(made) > 0.045 * target
        assert level_db(error) < -60


@pytest.mark.parametrize("rate", [44_100, 48_000, 96_000])
@pytest.mark.parametrize("hertz", [12_100, 15_000, 20_000])
def test_what_is_too_high_for_the_call_does_not_fold_down(page, rate, hertz):
    assert level_db(resample(page, sine(hertz, rate), rate, 24_000)[240:]) < -65


@pytest.mark.parametrize(("source", "target"), [(44_100, 24_000), (24_000, 44_100), (96_000, 24_000)])
def test_block_edges_leave_no_mark(page, source, target):
    random = np.random.default_rng(source)
    noise = random.uniform(-1, 1, 2000)
    in_pieces = resample(page, noise, source, target, [0, 1, *random.integers(0, 200, 20).tolist()])
    assert np.array_equal(in_pieces, resample(page, noise, source, target, [len(noise)]))


def test_samples_survive_the_wire_and_loud_ones_clip(page):
    decoded = page.evaluate("[...decode(encode([0, 0.5, -0.25, 7, -7]))]")
    assert decoded == [0, 0.5, -0.25, 32767 / 32768, -1]


def test_a_burst_plays_at_once_and_its_end_is_no_underrun(page):
    heard, position, underruns = play(page, *[("push", 20)] * 5, ("pull", 150))
    assert (delay_ms(heard), position, underruns) == (0, 100, 0)
    assert heard[5 * MS : 94 * MS].min() == pytest.approx(1)


def test_a_reply_shorter_than_the_cushion_still_plays(page):
    heard, position, _ = play(page, ("push", 20), ("pull", 100))
    assert (delay_ms(heard), position) == (40, 20)


def test_stopping_fades_out_and_forgets_the_rest(page):
    heard, position, _ = play(page, ("push", 500), ("pull", 50), ("stop",), ("pull", 50))
    assert position == 55
    assert not heard[55 * MS :].any()
    assert np.abs(np.diff(heard)).max() < 0.01


def test_audio_thrown_away_counts_as_passed_only_once_later_audio_plays(page):
    paused = [("push", 500), ("pull", 50), ("stop",), ("pull", 50), ("push", 100)]
    assert play(page, *paused)[1:] == (55, 0)
    assert play(page, *paused, ("pull", 10))[1:] == (510, 0)


def test_a_new_reply_replaces_the_old_without_a_click(page):
    heard, position, _ = play(page, ("push", 500), ("pull", 50), ("push", 60, "b"), ("pull", 100))
    assert position == 60
    assert not heard[110 * MS :].any()
    assert np.abs(np.diff(heard)).max() < 0.01


def test_the_cushion_grows_until_a_jerky_link_plays_smoothly(page):
    jerky = [("push", 40), ("pull", 70), ("push", 40), ("pull", 10)] * 10
    heard, _, underruns = play(page, *jerky)
    assert underruns == 1
    assert heard[200 * MS :].min() == pytest.approx(1)
    assert np.abs(np.diff(heard)).max() < 0.01


def test_the_cushion_shrinks_again_after_clean_replies(page):
    def wait_after(clean_replies):
        steps = [("push", 40), ("pull", 200)] * 3
        steps += [("push", 400, f"clean{number}") for number in range(clean_replies)]
        heard, *_ = play(page, *steps, ("push", 20, "last"), ("pull", 200))
        return delay_ms(heard[600 * MS :])

    assert wait_after(0) == 160
    assert wait_after(6) == 40
