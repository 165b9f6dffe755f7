"""From a stream of text to paced audio, and the record of what was heard."""
