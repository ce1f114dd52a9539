# A dataset that flakemill.frozen.json pins by its content. See docs/reference/formats.md for that file.
# Each shard, or the whole result, becomes a fixed-output copy, whose store path follows its hash alone.
{
  name,
  # The toolchain without the step's own packages, which the frozen result must not depend on.
  environment,
  # The dataset's entry in the file.
  record,
  # Its node as it would be without that entry.
  node,
  # The same on the system and toolchain that it was frozen with, so that a team on several agrees.
  original,
  # What to do if the inputs have changed: "fail", "keep" the frozen content, or "thaw".
  whenStale,
}:
let
  inherit (builtins) attrNames mapAttrs;
  exact = import ../lib/exact.nix;

  # While a copy exists Nix never looks at the step behind it, so a change has to be caught here.
  isCurrent = part: step: step != null && builtins.substring 0 32 (baseNameOf step.outPath) == part.recipe;
  isStale = node.options == null || !isCurrent record original.result;

  copyOf =
    name: label: part: manifest: step:
    environment.run {
      name = "${name}-frozen";
      module = "flakemill.builder.frozen";
      inherit step;
      inherit (node) owner;
      inherit (part) hash;
      manifest = exact manifest;
      outputHashAlgo = "sha256";
      outputHashMode = "recursive";
      outputHash = part.hash;
      preferLocalBuild = true;
    }
    // {
      label = "the frozen copy of ${label}";
    };

  # A record from before shards had an order lists none.
  order = record.order or (attrNames record.shards);
  shards = mapAttrs (
    id: part:
    copyOf "${name}-shard-${id}" "${node.owner}, shard ${id}" part (record.manifest // part.manifest) (node.shards.${id} or null)
  ) record.shards;

  result =
    if record ? shards then
      environment.run {
        name = "${name}-frozen";
        module = "flakemill.builder.gather";
        inherit shards order;
        origin = exact record.origin;
        preferLocalBuild = true;
      }
      // {
        label = "the frozen copy of ${node.owner}";
      }
    else
      copyOf name node.owner record record.manifest node.result;

  chosen =
    frozen: thawed:
    if !isStale || whenStale == "keep" then
      frozen
    else if whenStale == "thaw" then
      thawed
    else
      (import ../lib/text.nix).fail node.owner ''
        it is frozen, and its inputs have changed since. `flakemill why ${name}` says how.
        Run `flakemill freeze ${name}` to build and freeze it again, or add --keep to keep the frozen content.'';
in
node
// {
  result = chosen result node.result;
  shards = chosen (if record ? shards then shards else null) node.shards;
  earlier = chosen [ ] node.earlier;
  order = chosen (if record ? shards then order else null) node.order;
  frozen = chosen {
    step = node;
    stale = isStale;
    content = record.hash or (builtins.hashString "sha256" (builtins.toJSON (mapAttrs (_: part: part.hash) record.shards)));
    # The parts that need no new run. A result without shards is one part, with an empty id.
    current =
      if record ? shards then
        builtins.filter (id: isCurrent record.shards.${id} (original.shards.${id} or null)) (attrNames record.shards)
      else
        builtins.filter (_: !isStale) [ "" ];
  } null;
}
