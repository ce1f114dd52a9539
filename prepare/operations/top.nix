# The option `top`: all scores meet in one range, which finds the last record that is kept.
let
  types = import ../options/types.nix;
in
{
  description = "the [best share](../guides/across-shards.md#top) of the source's records, in their order.";

  options = {
    by = {
      type = types.string;
      example = ''"score"'';
      description = "The field that holds each record's number. Higher is better.";
    };
    share = {
      type = types.share;
      example = "0.1";
      description = "How much of each split to keep, rounded down to whole records.";
    };
  };

  phases =
    {
      count,
      bundles,
      exchange,
      once,
      filters,
      ...
    }:
    _:
    let
      scores = exchange {
        phase = "scores";
        senders = map (shards: {
          inherit shards count;
          call = "top.send_scores";
        }) bundles;
        edges = [
          0
          1
        ];
      };
      cutoffs = once "cutoffs" {
        parts = builtins.head scores.parts;
        call = "top.find_cutoffs";
      };
    in
    {
      earlier = scores.tasks ++ [ cutoffs ];
      shards = filters (_: {
        inherit cutoffs;
        call = "top.keep_best";
      });
    };
}
