# An operation's phases as data, in the order in which they can run. Folders in `scratch` stand for store paths.
{ request }:
let
  inherit (builtins.fromJSON request)
    operation
    settings
    folders
    scratch
    fanOut
    ;
  inherit (import ../../prepare/lib/sets.nix) fromNames;
  operations = import ../../prepare/operations;
  checked = operations.options.${operation}.type.check operation settings;

  run =
    attributes:
    let
      names = attributes.outputs or [ "out" ];
      outputs = fromNames (output: "${scratch}/${attributes.name}-${output}") names;
      at = output: made // { outPath = outputs.${output}; };
      made = fromNames at names // {
        phase = attributes // {
          inherit outputs;
        };
      };
    in
    at (builtins.head names);

  phases = import ../../prepare/steps/phases.nix {
    inherit fanOut;
    environment = { inherit run; };
    name = "made";
    owner = "datasets.made";
    runs = map (folder: rec {
      id = baseNameOf folder;
      source = { inherit folder; };
      variables.shard = id;
    }) folders;
    step = {
      spec = {
        inherit (operations.stepOf operation checked { parts = null; }) env commands drop;
        option = "datasets.made.${operation}";
        owner = "datasets.made";
        version = "0";
        sandboxed = false;
        toolchain = {
          name = "none";
          versions = { };
        };
      };
      attributesOf = run: {
        variables = run.variables // {
          dataset = run.source.folder;
        };
      };
    };
  };
  made = operations.all.${operation}.phases phases checked;
in
{
  earlier = map (task: task.phase) made.earlier;
  shards = map (shard: builtins.intersectAttrs (fromNames (_: null) [ "id" "phase" ]) shard) made.shards;
}
