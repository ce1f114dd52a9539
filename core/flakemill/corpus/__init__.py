"""Operations that look across shards. prepare/operations puts their phases together.

A phase is a function of the attributes that Nix gives it. Its `settings` are the options, as text.
"""
