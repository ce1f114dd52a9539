# Reads `pythonPackages` or `packages`: a name, then perhaps extras and version constraints, as in "name[extra]>=1,<2".
# The result is sorted by `text` and has no repeats, so that the order of a list changes no store path.
owner: option: names:
let
  inherit (builtins)
    attrValues
    elemAt
    filter
    match
    ;
  text = import ../lib/text.nix;

  pieces = separator: string: filter (piece: piece != "") (text.splitAt separator string);
  normalise = import ./package-name.nix;

  isPython = option == "pythonPackages";
  example = if isPython then "scipy" else "jq";
  word = "[A-Za-z0-9_][A-Za-z0-9._-]*";

  parse =
    requirement:
    let
      refuse = problem: text.fail owner "${builtins.toJSON requirement} in `${option}` ${problem}";
      malformed = refuse "is not a name with optional version constraints, such as \"${example}\" or \"${example}>=1.7,<2\". URLs and environment markers are not supported.";
      orRefuse = groups: if groups == null then malformed else groups;

      group = elemAt (orRefuse (match " *(${word}) *([[][A-Za-z0-9._, -]*[]])? *([<>=!~].*)?" requirement));
      optional = index: if group index == null then "" else group index;
      constraint =
        clause:
        let
          part = elemAt (orRefuse (match " *(==|!=|<=|>=|<|>|~=) *([0-9][A-Za-z0-9.!+]*|[0-9.]+[.][*]) *" clause));
        in
        {
          operator = part 0;
          version = part 1;
        };
      name = if isPython then normalise (group 0) else group 0;
    in
    if name == "flakemill" then
      refuse "is in every step already. Remove it."
    else if !isPython && group 1 != null then
      malformed
    else
      {
        inherit name;
        text = requirement;
        extras = map normalise (pieces "[][, ]" (optional 1));
        constraints = map constraint (pieces "," (optional 2));
      };

  requirements = attrValues ((import ../lib/sets.nix).fromNames parse names);
in
builtins.deepSeq requirements requirements
