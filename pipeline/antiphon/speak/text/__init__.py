"""A model's tokens become chunks that a voice can say. Pure: no I/O, clock or event loop."""

from antiphon.speak.text.chunk import Chunk
from antiphon.speak.text.chunker import Chunker
from antiphon.speak.text.cutting import count_words

__all__ = ["Chunk", "Chunker", "count_words"]
