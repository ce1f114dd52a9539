# One of shards.nix's shards, as flakemill.corpus.source_shards reads it. It lays out a shard's one file itself.
shard: {
  inherit (shard) id variables;
  place = shard.place or "";
  source = if shard.source ? links then { inherit (shard.source) links; } else { inherit (shard.source) folder; };
}
