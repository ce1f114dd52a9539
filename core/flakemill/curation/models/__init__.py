"""The kinds of model that `score` takes."""
