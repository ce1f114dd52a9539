# All phases of an operation in one derivation, for data that one machine holds. flakemill.corpus.together runs them.
# That spares the start of a builder for each task, and the store a copy of what they exchange.
let
  inherit (builtins)
    concatMap
    filter
    head
    mapAttrs
    placeholder
    ;
  inherit (import ../lib/sets.nix) fromNames setOf;
in
{
  # Nix's work on a derivation grows with the square of its outputs.
  mostShards = 128;

  # What stands for a task's derivation. Its outputs are folders of `scratch`, which is on the store's disk.
  planned =
    attributes:
    let
      names = attributes.outputs or [ "out" ];
      outputs = fromNames (output: "${placeholder "scratch"}/${attributes.name}.${output}") names;
      at = output: made // { outPath = outputs.${output}; };
      made = fromNames at names // {
        task = attributes // {
          inherit outputs;
        };
      };
    in
    at (head names);

  # The tasks in `earlier` and those of the `shards`, as the one derivation that `run` makes.
  joined =
    run: spec:
    { earlier, shards, ... }@made:
    let
      ids = map (shard: shard.id) shards;
      results = setOf (shard: shard.outPath) (shard: placeholder shard.id) shards;
      last = filter (shard: shard.id == head shard.makesShards) shards;
      tasks = map (it: it.task // { outputs = mapAttrs (_: path: results.${path} or path) it.task.outputs; }) (
        filter (it: it ? task) earlier ++ last
      );
      job = run {
        inherit spec tasks;
        call = "together.run_all";
        outputs = ids ++ [ "scratch" ];
        exportReferencesGraph.stored = concatMap (task: task.exportReferencesGraph.stored or [ ]) tasks;
      };
    in
    made
    // {
      earlier = filter (it: !it ? task) earlier;
      shards = map (
        id:
        job.${id}
        // {
          inherit id;
          inherit (job) label;
          makesShards = ids;
        }
      ) ids;
    };
}
