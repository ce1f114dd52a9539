# Splits a step's work as `shards` asks. The answer maps each shard's id to its { source; variables; }.
{
  option,
  shards,
  # { folder; pin; parts; }, or null. For `src.from` it also has the upstream's own `shards`.
  source,
}:
let
  inherit (builtins)
    attrNames
    concatStringsSep
    genList
    length
    mapAttrs
    stringLength
    substring
    ;
  inherit (import ../lib/sets.nix) setOf;
  text = import ../lib/text.nix;
  fail = text.fail "${option}.shards";

  # From the path and never the position, so that a new file renames no other shard.
  idOfFile =
    path:
    let
      readable = concatStringsSep "_" (text.splitAt "[^A-Za-z0-9-]+" path);
    in
    "${substring 0 60 readable}-${substring 0 10 (builtins.hashString "sha256" path)}";

  idOfNumber = number: substring (stringLength (toString number)) 5 "00000${toString number}";

  files = import ./source-files.nix {
    inherit fail;
    paths = attrNames source.parts;
  };

  byFile = mapAttrs (shard: path: {
    source = source.parts.${path};
    variables = {
      inherit shard;
      FLAKEMILL_WHOLE_SOURCE = files.summary;
    };
  }) (setOf idOfFile (path: path) files.forShards);

  numbered =
    sourceOf: moreVariables:
    setOf idOfNumber (number: {
      source = sourceOf (idOfNumber number);
      variables = {
        shard = toString number;
        shards = toString shards;
      }
      // moreVariables number;
    }) (genList (number: number) shards);

  upstream = if source == null then null else source.shards or null;
in
if upstream != null then
  if shards == "files" then
    mapAttrs (id: part: {
      source = part;
      variables.shard = id;
    }) upstream
  else if attrNames upstream == genList idOfNumber shards then
    # The variable lets read_records refuse to divide such a part again.
    numbered (id: upstream.${id}) (number: {
      FLAKEMILL_DATASET_PART = "${toString number}/${toString shards}";
    })
  else
    fail "is ${toString shards}, which does not match the ${toString (length (attrNames upstream))} shards of `${source.pin.name}`. Write \"files\" to follow them one to one, or read all of them through `copyDatasets`."
else if shards != "files" then
  # Only the gathered result records the pin, so that no shard hashes a source that all of them share.
  numbered (
    _:
    if source == null then
      null
    else
      {
        inherit (source) folder;
        pin = null;
      }
  ) (_: { })
else if source == null || source.parts == null then
  fail "is \"files\", but this source cannot be split by file. Pin it with `flakemill pin --files`, use a local folder or a sharded `from`, or give a number."
else if byFile == { } then
  fail "is \"files\", but the source holds only hidden files and ones that describe data, such as READMEs and licences."
else
  byFile
