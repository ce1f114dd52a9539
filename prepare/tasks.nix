# The derivations of a plan's nodes, as data. flakemill.host.nix.realise.Task is the other side.
let
  inherit (builtins) attrValues filter mapAttrs;

  # A node's derivations, with the result last. Several shards may be outputs of one.
  derivationsOf =
    node:
    let
      shards = if node.shards == null then [ ] else map (id: node.shards.${id}) node.order;
    in
    node.earlier ++ filter (shard: shard.outputName == builtins.head (outputsOf shard)) shards ++ [ node.result ];

  outputsOf = drv: drv.outputs or [ "out" ];

  described = label: drv: {
    inherit label;
    derivation = drv.drvPath;
    outputs = map (output: drv.${output}.outPath) (outputsOf drv);
  };
in
rec {
  # phases.nix and step.nix put `label`, `makesShards` and `gpu` on a derivation.
  taskOf =
    node: drv:
    described (drv.label or node.owner) drv
    // {
      inherit (node) owner;
      shards = drv.makesShards or [ ];
      gpu = drv.gpu or null;
    };

  workOf = node: {
    inherit (node) order;
    path = node.result.outPath;
    shards = if node.shards == null then null else mapAttrs (_: shard: shard.outPath) node.shards;
    tasks = map (taskOf node) (derivationsOf node);
  };

  checksOf = node: map (taskOf node) (if node.checks == null then [ ] else node.checks.earlier ++ [ node.checks.verdict ]);

  compiling = environment: map (drv: described drv.name drv) (attrValues environment.extensions ++ [ environment.core ]);
}
