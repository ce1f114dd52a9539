"""Work on the user's machine. No step depends on it."""
