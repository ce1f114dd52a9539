# `src.from` as a list: the shards of several datasets, in that order. Each id starts with its dataset's name,
# and a shard's step depends on nothing else of the list, so a longer one runs only the new shards.
{
  environment,
  name,
  owner,
  # Each dataset as a source of its own, with the `reference` by which the list names it.
  sources,
}:
let
  inherit (builtins) concatMap concatStringsSep;
  inherit (import ../lib/sets.nix) setOf;

  shardsOf =
    source:
    let
      dataset = source.reference;
      renamed = shard: rec {
        id = "${dataset}.${shard.id}";
        inherit (shard) source;
        path = if shard.path or null == null then null else "${dataset}/${shard.path}";
        variables = shard.variables // {
          shard = id;
        };
      };
    in
    if source.shards == null && source.parts == null then
      [
        {
          id = dataset;
          source = { inherit (source) folder pin content; };
          variables.shard = dataset;
        }
      ]
    else
      map renamed (
        import ../steps/shards.nix {
          inherit source;
          option = "${owner}.src.from";
          shards = "files";
        }
      );

  # One that is split by file is never needed whole.
  told = source: { inherit (source) pin; } // (if source.parts == null then { inherit (source) folder content; } else { folder = null; });
in
rec {
  shards = map (shard: shard // { place = "shards/${shard.id}/"; }) (concatMap shardsOf sources);
  members = setOf (source: source.pin.name) told sources;
  pin = {
    form = "from";
    name = concatStringsSep ", " (map (source: source.pin.name) sources);
  };
  isSmall = builtins.all (source: source.isSmall) sources;
  checks = concatMap (source: source.checks) sources;
  folder = environment.run (
    import ../steps/provenance.nix {
      inherit environment;
      inputs = { };
      source = { inherit pin members; };
    }
    // {
      inherit owner checks;
      name = "${name}-joined";
      option = "${owner}.src.from";
      module = "flakemill.corpus";
      call = "join.link_shards";
      shards = map (import ../steps/shard-input.nix) shards;
      preferLocalBuild = true;
    }
  );
  content = null;
  parts = null;
  linkedParts = null;
  downloads = [ ];
}
