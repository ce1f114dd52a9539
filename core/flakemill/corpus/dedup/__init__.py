"""The stages of the flake's `dedup`; prepare/steps/dedup.nix connects them.

sign (each shard) -> index -> match (each part of the bands) -> collect -> filter (each shard)
"""
