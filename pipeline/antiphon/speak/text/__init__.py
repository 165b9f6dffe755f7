"""A model's tokens become chunks that a voice can say. Pure: no I/O, clock or event loop."""

from antiphon.speak.text.chunk import Chunk
from antiphon.speak.text.chunker import Chunker

__all__ = ["Chunk", "Chunker"]
