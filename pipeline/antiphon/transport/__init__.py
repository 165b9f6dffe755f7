"""The way that a call's audio and events travel, whatever carries them."""
