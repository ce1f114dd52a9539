# The option `dedup`: signatures of each shard, the matches among them, and a filter of each shard.
let
  types = import ../options/types.nix;

  # A range goes through its keys in rounds of a fixed size, so their number only spreads the work.
  shardsForARange = 4;
  mostRanges = 14 * 16;
in
{
  description = "the source without its [near duplicates](curation.md#near-duplicates), across all its files or shards. Write `{ }` for the defaults.";

  options = {
    key = {
      type = types.string;
      default = "text";
      description = "The field that holds each record's text.";
    };
    threshold = {
      type = types.share;
      default = 0.8;
      description = "How similar two texts must be for the later one to go. With `1`, they must be exactly equal.";
    };
  };

  phases =
    {
      runs,
      perShard,
      perRange,
      once,
      ...
    }:
    { threshold, ... }:
    let
      module = "flakemill.corpus.dedup.matching";
      signed = perShard {
        phase = "signatures";
        commands = "python -m flakemill.corpus.dedup.shard sign";
        variables = run: { FLAKEMILL_PLACE = run.place or ""; };
      };
      # This phase and `copies` stand between the others so that the graph's edges grow with the shards alone.
      index = once "index" {
        inherit module;
        signed = map (shard: [ shard.id shard ]) signed;
        preferLocalBuild = true;
      };
      wanted = (builtins.length runs + shardsForARange - 1) / shardsForARange;
      parts = if wanted > mostRanges then mostRanges else wanted;
      matched = perRange "matches" parts (part: {
        inherit
          module
          index
          part
          parts
          ;
        threshold = toString threshold;
      });
      copies = once "copies" { inherit module index matched; };
    in
    {
      earlier = signed ++ matched ++ [ index copies ];
      shards = perShard {
        commands = "python -m flakemill.corpus.dedup.shard filter";
        variables = run: {
          FLAKEMILL_MATCHES = "${copies}";
          FLAKEMILL_SHARD = run.id;
        };
      };
    };
}
