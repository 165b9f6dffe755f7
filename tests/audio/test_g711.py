import av
import numpy as np
import pytest

from antiphon.audio.g711 import A_LAW, MU_LAW, TELEPHONE_RATE

both_laws = pytest.mark.parametrize(("law", "codec"), [(MU_LAW, "pcm_mulaw"), (A_LAW, "pcm_alaw")])


@both_laws
def test_every_code_means_what_it_does_to_ffmpeg(law, codec):
    decoder = av.CodecContext.create(codec, "r")
    decoder.sample_rate, decoder.layout = TELEPHONE_RATE, "mono"
    (frame,) = decoder.decode(av.Packet(bytes(range(256))))
    assert np.array_equal(law.decode(bytes(range(256))) * 32768, frame.to_ndarray()[0])


@both_laws
def test_a_sample_gets_the_nearest_code_even_beyond_full_scale(law, codec):
    samples, levels = np.linspace(-1.5, 1.5, 9001, dtype=np.float32), law.decode(bytes(range(256)))
    error = np.abs(law.decode(law.encode(samples)) - samples)
    assert np.allclose(error, np.abs(samples[:, None] - levels).min(axis=1), atol=1e-7)
