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

  # The pin of the step or the source that made a dataset's files, which it may only name.
  maker = pin: if pin ? declared then maker pin.declared else pin;

  summarised =
    item:
    if environment == null || (maker item.pin or null).form or null != "from" then
      item
    else
      item
      // {
        summary = environment.run {
          name = "${(maker item.pin).name}-summary";
          module = "flakemill.builder.summary";
          dataset = (maker item.pin).name;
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
