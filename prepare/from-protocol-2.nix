# Today's answers (plan.nix) from those of a flake that pins protocol 2.
old:
let
  inherit (builtins) attrValues mapAttrs;

  upgraded =
    owner: node:
    let
      task = label: shards: drv: {
        inherit owner label shards;
        inherit (drv) derivation;
        outputs = [ drv.path ];
        gpu = node.step.gpu or null;
      };
      work = made: {
        inherit (made) path;
        shards = if made.shards == null then null else mapAttrs (_: shard: shard.path) made.shards;
        tasks =
          attrValues (mapAttrs (stage: task "${owner}, ${stage}" [ ]) made.stages)
          ++ attrValues (mapAttrs (id: task "${owner}, shard ${id}" [ id ]) (if made.shards == null then { } else made.shards))
          ++ [ (task owner [ ] made) ];
      };
    in
    node
    // {
      work = work node;
      origin = if node.origin == null then null else task "the origin of ${owner}" [ ] node.origin;
      frozen = if node.frozen == null then null else node.frozen // { work = work node.frozen.step; };
    };
in
{
  inherit (old) list;
  toolchain = request: (old.list request).toolchain;

  # It has Python packages alone.
  packages =
    request:
    mapAttrs (_: pythonPackages: {
      inherit pythonPackages;
      packages = [ ];
    }) (old.packages request);
  lockedDownloads = requests: old.lockedDownloads (map (each: each.pythonPackages) requests);

  plan =
    request:
    let
      plan = old.plan (removeAttrs request [ "sandboxed" ]);
    in
    plan // { nodes = mapAttrs upgraded plan.nodes; };
}
