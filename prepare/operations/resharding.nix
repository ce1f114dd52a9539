# What `shuffle` and `group` share: all records go through the exchange into new shards.
let
  inherit (import ../lib/lists.nix) cuts;
  types = import ../options/types.nix;
in
{
  shards = types.optional (types.satisfying "a number from 1 to 99999" types.isShardCount) "The number of shards to make. By default it is that of the source's shards or files.";

  # `call` gives each record its key.
  phases =
    call: phases: settings:
    let
      count = if settings.shards == null then phases.count else settings.shards;
      edges = cuts (phases.tasksFor count) count;
      surveys = phases.perRange "survey" (
        map (shards: {
          inherit shards;
          call = "survey.look";
        }) phases.bundles
      );
      # It stands between the others so that the graph's edges grow with the shards alone.
      layout = phases.once "layout" {
        inherit surveys;
        call = "survey.combine";
        preferLocalBuild = true;
      };
      records = phases.exchange {
        phase = "records";
        senders = map (shards: { inherit shards layout call; }) phases.bundles;
        inherit edges;
      };
    in
    {
      hasNewShards = true;
      earlier = surveys ++ [ layout ] ++ records.tasks;
      shards = phases.newShards edges (
        map (parts: {
          inherit parts layout count;
          call = "resharding.write_shards";
        }) records.parts
      );
    };
}
