# Today's plan from that of a flake that pins protocol 2. Its tasks name no needs, which Nix finds by itself.
plan:
let
  inherit (builtins) attrValues mapAttrs;

  task = owner: label: shards: drv: {
    inherit owner label shards;
    inherit (drv) derivation;
    outputs = [ drv.path ];
    gpu = plan.nodes.${owner}.step.gpu or null;
  };

  work = owner: made: {
    inherit (made) path;
    shards = if made.shards == null then null else mapAttrs (_: shard: shard.path) made.shards;
    tasks =
      attrValues (mapAttrs (stage: task owner "${owner}, ${stage}" [ ]) made.stages)
      ++ attrValues (mapAttrs (id: task owner "${owner}, shard ${id}" [ id ]) (if made.shards == null then { } else made.shards))
      ++ [ (task owner owner [ ] made) ];
  };

  upgraded =
    owner: node:
    node
    // {
      work = work owner node;
      origin = if node.origin == null then null else task owner "the origin of ${owner}" [ ] node.origin;
      frozen = if node.frozen == null then null else node.frozen // { work = work owner node.frozen.step; };
    };
in
plan // { nodes = mapAttrs upgraded plan.nodes; }
