# What the readers would make of a source's files, for shards that see one file each.
{ fail, paths }:
let
  inherit (builtins)
    any
    attrNames
    concatMap
    concatStringsSep
    elemAt
    filter
    head
    match
    replaceStrings
    ;
  inherit (import ../lib/sets.nix) fromNames;
  inherit (import ../lib/text.nix) lowerCase splitAt;

  rules = builtins.fromJSON (builtins.readFile ../../core/flakemill/formats/data_files.json);
  compressions = builtins.fromJSON (builtins.readFile ../../core/flakemill/formats/compressions.json);
  oneOf = patterns: "(${concatStringsSep "|" patterns})";
  fromGlob = replaceStrings [ "." "*" ] [ "[.]" "[^/]*" ];
  set = fromNames (_: true);
  all = set paths;

  hidden = "(.*/)?${oneOf rules.hidden}(/.*)?";
  companion = oneOf rules.companions;
  doubtful = oneOf rules.doubtful;
  suffixOf = table: oneOf (map fromGlob (attrNames table));
  readable = ".*${suffixOf rules.formats}";
  compressed = suffixOf compressions;
  isNamed = pattern: path: match "${pattern}${compressed}?" (lowerCase (baseNameOf path)) != null;

  isBesideItsOwner =
    path:
    let
      name = baseNameOf path;
      folder = if dirOf path == "." then "" else "${dirOf path}/";
    in
    rules.companionsBeside ? ${name} && all ? ${folder + rules.companionsBeside.${name}};

  kept = filter (
    path: match hidden (lowerCase path) == null && !isNamed companion path && !isBesideItsOwner path
  ) paths;
  data = filter (path: isNamed readable path && !isNamed doubtful path) kept;

  tables = filter (kind: any (path: match "(.*/)?${fromGlob rules.tableLogs.${kind}}" path != null) paths) (
    attrNames rules.tableLogs
  );

  folders = concatMap (path: splitAt "/" (dirOf path)) data;
  partitions = filter (pair: pair != null) (map (match "([^=]+)=(.*)") folders);
in
{
  # A file that the readers leave out may still be what a script wants, as an image is.
  forShards =
    if tables == [ ] then
      kept
    else
      fail "is \"files\", but the source is a table (${head tables}) whose log says which of its files are current. Give a number of shards, so that each sees the log.";

  summary = builtins.toJSON {
    hasData = data != [ ];
    textColumns = attrNames (set (map head (filter (pair: match rules.integer (elemAt pair 1) == null) partitions)));
  };
}
