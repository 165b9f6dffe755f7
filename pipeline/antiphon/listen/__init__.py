"""From microphone samples to facts about the user's speech."""
