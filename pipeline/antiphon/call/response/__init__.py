"""The assistant's responses, from the LLM request to the last sample played."""
