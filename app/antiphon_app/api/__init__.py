"""The Python API. Users import its names from `antiphon`; docs/library.md describes them."""
