# Splits a step's work as `shards` asks. The answer lists each shard's { id; source; variables; } in order,
# with the `path` of its file if it has one.
{
  option,
  shards,
  # { folder; pin; parts; }, or null. For `src.from` it also has the upstream's own `shards`, each with the `place` of its files in `folder`.
  source,
}:
let
  inherit (builtins)
    attrNames
    concatStringsSep
    genList
    substring
    ;
  text = import ../lib/text.nix;
  fail = text.fail "${option}.shards";

  # From the path and never the position, so that a new file renames no other shard.
  idOfFile =
    path:
    let
      readable = concatStringsSep "_" (text.splitAt "[^A-Za-z0-9-]+" path);
    in
    "${substring 0 60 readable}-${substring 0 10 (builtins.hashString "sha256" path)}";

  files = import ./source-files.nix {
    inherit fail;
    paths = attrNames source.parts;
  };

  # Folder by folder, as the readers order files. No name holds a character that sorts before this one.
  sortKey = builtins.replaceStrings [ "/" ] [ (builtins.fromJSON ''"\u0001"'') ];
  inOrder = paths: builtins.attrValues ((import ../lib/sets.nix).setOf sortKey (path: path) paths);

  byFile = map (path: rec {
    id = idOfFile path;
    inherit path;
    source = parts.${path};
    variables = {
      shard = id;
      FLAKEMILL_WHOLE_SOURCE = files.summary;
    }
    // (if files.card == null then { } else { FLAKEMILL_CARD = "${parts.${files.card}.links.${files.card}}"; });
  }) (inOrder files.forShards);

  numbered =
    source:
    genList (number: {
      id = text.idOfNumber number;
      inherit source;
      variables = {
        shard = toString number;
        shards = toString shards;
      };
    }) shards;

  inherit (source) parts;
  upstream = if source == null then null else source.shards or null;
in
if upstream != null then
  if shards == "files" then
    map (shard: { variables.shard = shard.id; } // shard) upstream
  else
    # A script that picks its part by $shard would lose rows if it were given one, and any other would double them if not.
    fail "is ${toString shards}, but `src.from` is in shards already. Write \"files\" to follow them one to one, and have the commands read all of $dataset. To divide it anew, read it through `copyDatasets`, or use `shuffle` or `group`."
else if shards != "files" then
  # Only the gathered result records the pin, so that no shard hashes a source that all of them share.
  numbered (
    if source == null then
      null
    else
      {
        inherit (source) folder;
        pin = null;
      }
  )
else if source == null || source.parts == null then
  fail "is \"files\", but this source cannot be split by file. Pin it with `flakemill pin --files`, use a local folder or a sharded `from`, or give a number."
else if byFile == [ ] then
  fail "is \"files\", but the source holds only hidden files and ones that describe data, such as READMEs and licences."
else
  byFile
