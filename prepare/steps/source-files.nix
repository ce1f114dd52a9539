# What the readers would make of a source's files, for shards that see one file each.
# The summary must not change when one more file of the same kind is added, or every shard would run again.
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
    length
    match
    replaceStrings
    substring
    ;
  inherit (import ../lib/sets.nix) fromNames;
  inherit (import ../lib/text.nix) lowerCase splitAt;

  rules = builtins.fromJSON (builtins.readFile ../../core/flakemill/formats/data_files.json);
  compressions = builtins.fromJSON (builtins.readFile ../../core/flakemill/formats/compressions.json);
  oneOf = patterns: "(${concatStringsSep "|" patterns})";
  fromGlob = replaceStrings [ "." "*" ] [ "[.]" "[^/]*" ];
  set = fromNames (_: true);
  distinct = names: attrNames (set names);
  all = set paths;

  hidden = "(.*/)?${oneOf rules.hidden}(/.*)?";
  companion = oneOf (rules.litter ++ rules.notices ++ rules.companions);
  description = oneOf (rules.descriptions ++ rules.doubtful);
  suffixOf = table: oneOf (map fromGlob (attrNames table));
  readable = ".*${suffixOf rules.formats}";
  compressed = suffixOf compressions;
  matchName = pattern: path: match "${pattern}${compressed}*" (lowerCase (baseNameOf path));
  isNamed = pattern: path: matchName pattern path != null;
  suffix = path: head (matchName readable path);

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
  known = filter (isNamed readable) kept;
  undescribed = filter (path: !isNamed description path) known;
  suffixes = set (map suffix (if undescribed == [ ] then known else undescribed));
  data = if known == [ ] then kept else filter (path: suffixes ? ${suffix path}) known;

  tables = filter (kind: any (path: match "(.*/)?${fromGlob rules.tableLogs.${kind}}" path != null) paths) (
    attrNames rules.tableLogs
  );

  # As `tell_splits` in formats/splits.py.
  words = attrNames rules.splitWords;
  capitals = map (word: replaceStrings [ "d" "e" "t" "v" ] [ "D" "E" "T" "V" ] (substring 0 1 word) + substring 1 20 word) words;
  hasWord =
    path:
    match "(.*[^a-z])?${oneOf words}(set|data)?([^a-z].*)?" (
      lowerCase (replaceStrings capitals (map (word: " ${word}") words) path)
    ) != null;
  pushedName =
    path:
    let
      found = match rules.pushed (lowerCase (baseNameOf path));
      isSaved = head found == "data" && isNamed ".*[.]arrow" path && dirOf path != ".";
    in
    if found == null then
      [ ]
    else if isSaved then
      [ (lowerCase (baseNameOf (dirOf path))) ]
    else
      filter (name: match rules.pieces name == null) [ (head found) ];
  isSure =
    path:
    match "(.*/)?(split=)?${oneOf words}[^a-z/]*(/.*|[.][^/]*)?" (lowerCase path) != null
    || isNamed rules.pushed path
    || isNamed ".*[.]bin" path
    || (isNamed readable path && rules.formats.${suffix path} != "text");
  worded = builtins.partition hasWord data;

  folders = concatMap (path: splitAt "/" (dirOf path)) data;
  partitions = filter (pair: pair != null) (map (match "([^=]+)=(.*)") folders);
in
{
  # A file that the readers leave out may still be what a script wants, as an image is.
  forShards =
    if tables != [ ] then
      fail "is \"files\", but the source is a table (${head tables}) whose log says which of its files are current. Give a number of shards, so that each sees the log."
    else if any (path: match "(.*/)?_temporary/.*" path != null) paths && !any (path: baseNameOf path == "_SUCCESS") paths then
      fail "is \"files\", but the source has files in _temporary and no _SUCCESS, so the job that wrote it did not finish. Run it again, or remove _temporary."
    else
      kept;

  # The file that may say which split each of the others belongs to.
  card = if all ? "README.md" then "README.md" else null;

  summary = builtins.toJSON {
    suffixes = attrNames suffixes;
    hasSplits =
      any isSure worded.right
      || 2 * length worded.right >= length data
      || length (distinct (concatMap pushedName worded.wrong)) > 1;
    textColumns = distinct (map head (filter (pair: match rules.integer (elemAt pair 1) == null) partitions));
  };
}
