"""The phases of the flake's `dedup`; prepare/operations/dedup.nix connects them.

sign (each shard) -> index -> match (each part of the bands) -> collect -> filter (each shard)
"""
