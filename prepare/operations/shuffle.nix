# The option `shuffle`.
let
  types = import ../options/types.nix;
  resharding = import ./resharding.nix;
in
{
  description = "every record of the source once, in a [random order](../guides/across-shards.md#shuffle), in shards of even size. Write `{ }` for the defaults.";

  options = {
    inherit (resharding) shards;
    seed = {
      type = types.satisfying "a whole number" builtins.isInt;
      default = 0;
      description = "Chooses the order.";
    };
  };

  phases = resharding.phases "shuffle.send";
}
