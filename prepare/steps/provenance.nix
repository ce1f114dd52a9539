# The attributes from which flakemill.builder.provenance tells where a result's data came from.
# `source` is null or, like each of `inputs`, { folder; pin; content ? null; }. Of a list, it has `members`.
{
  source,
  inputs,
  # With this, the manifest refers to a summary of each earlier step. With null, it has no need of one.
  environment,
}:
let
  used = builtins.attrValues inputs ++ (if source == null then [ ] else builtins.attrValues source.members or { inherit source; });

  summarised =
    item:
    if environment == null || item.pin.form or null != "from" || item.pin ? declared then
      item
    else
      item
      // {
        summary = environment.run {
          name = "${item.pin.name}-summary";
          module = "flakemill.builder.summary";
          dataset = item.pin.name;
          inherit (item) folder;
          preferLocalBuild = true;
        };
      };
in
{
  source = if source ? members then source // { members = builtins.mapAttrs (_: summarised) source.members; } else summarised source;
  inputs = builtins.mapAttrs (_: summarised) inputs;
  # Nix hashed each local source when it copied it. This hands over those hashes, so no step reads it again.
  exportReferencesGraph.stored = builtins.filter (path: path != null) (map (item: item.content or null) used);
}
