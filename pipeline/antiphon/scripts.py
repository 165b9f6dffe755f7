"""Writing systems in which a character, not a space, marks off a word."""

KANA_AND_HAN = "\u3040-\u30ff\u3400-\u9fff"  # ranges, for a regular expression's character class
