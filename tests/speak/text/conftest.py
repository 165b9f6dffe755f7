import pytest

from antiphon.speak.text import Chunker


@pytest.fixture
def chunks_of():
    """The chunks of a whole reply, given as its tokens. A string is streamed a character at a time."""

    def run(tokens, **options):
        chunker = Chunker(**options)
        return [chunk for token in tokens for chunk in chunker.push(token)] + chunker.finish()

    return run
