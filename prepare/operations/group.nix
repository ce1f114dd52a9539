# The option `group`.
let
  types = import ../options/types.nix;
  resharding = import ./resharding.nix;
in
{
  description = "the source's records, with those that have [equal keys](../guides/across-shards.md#group) in one shard and next to each other.";

  options = {
    inherit (resharding) shards;
    key = {
      type = types.string;
      example = ''"url"'';
      description = "The field to group by.";
    };
  };

  phases = resharding.phases "group.send";
}
