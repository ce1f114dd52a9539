# The attributes from which flakemill.builder.provenance tells where a result's data came from.
# `source` is null or, like each of `inputs`, { folder; pin; content ? null; }.
{ source, inputs }:
let
  used = builtins.attrValues inputs ++ (if source == null then [ ] else [ source ]);
in
{
  inherit source inputs;
  # Nix hashed each local source when it copied it. This hands over those hashes, so no step reads it again.
  exportReferencesGraph.stored = builtins.filter (path: path != null) (map (item: item.content or null) used);
}
