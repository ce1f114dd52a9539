"""A user's flake, and the files around it."""
