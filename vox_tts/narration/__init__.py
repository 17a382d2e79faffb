"""Text of any length as one speaker's speech, made of an engine's short segments."""
