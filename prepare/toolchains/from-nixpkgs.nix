# Requirements as packages of nixpkgs, by name. It has one version of each, so constraints are only checked.
{
  available,
  requirements,
  owner,
  option,
}:
let
  inherit (builtins)
    compareVersions
    concatMap
    elemAt
    filter
    genList
    length
    splitVersion
    stringLength
    substring
    ;
  text = import ../lib/text.nix;
  normalise = import ./package-name.nix;

  # Zeros at the end count for nothing: 2.0 is 2.
  trim =
    version:
    let
      shorter = builtins.match "(.+)\\.0" version;
    in
    if shorter == null then version else trim (builtins.head shorter);

  satisfies =
    found:
    { operator, version }:
    let
      order = compareVersions (trim found) (trim version);
      stated = splitVersion version;
      padded = splitVersion found ++ map (_: "0") stated;
      # All but the last part agree, which is what both "1.2.*" and "~=1.2.3" ask.
      sameSeries = genList (elemAt padded) (length stated - 1) == genList (elemAt stated) (length stated - 1);
      equal = if builtins.match ".*[*]" version == null then order == 0 else sameSeries;
    in
    {
      "==" = equal;
      "!=" = !equal;
      "<" = order < 0;
      "<=" = order <= 0;
      ">" = order > 0;
      ">=" = order >= 0;
      "~=" = order >= 0 && sameSeries;
    }
    .${operator};

  # Comparing a name with each of nixpkgs' many thousands would take a minute.
  suggestion =
    name:
    let
      start = other: text.lowerCase (substring 0 1 other);
      isNear = other: builtins.elem (stringLength other - stringLength name) [ (-1) 0 1 ] && start other == start name;
      sentence = text.suggest name (filter isNear (builtins.attrNames available));
    in
    if builtins.match "Did you mean.*" sentence == null then "" else " ${sentence}";

  packagesFor =
    requirement:
    let
      fail =
        problem:
        text.fail owner "`${option}` asks for ${requirement.text}, and nixpkgs has ${problem} Change it, or use `toolchain = \"locked\"`, which takes packages from PyPI and conda-forge.";
      package = builtins.foldl' (set: name: set.${name} or null) available (text.splitAt "[.]" requirement.name);
      # nixpkgs spells extras as each package does, and its PyTorch is the CPU build.
      extras = package.optional-dependencies or { };
      extra =
        name:
        let
          spelt = filter (other: normalise other == name) (builtins.attrNames extras);
        in
        if spelt != [ ] then
          extras.${builtins.head spelt}
        else if name == "cpu" && builtins.match "torch(audio|vision)?" requirement.name != null then
          [ ]
        else
          fail "no extra `${name}` for it.";
    in
    if !(package ? version || package ? outPath) then
      fail "no package of that name.${suggestion requirement.name}"
    else if filter (constraint: !satisfies (package.version or "0") constraint) requirement.constraints != [ ] then
      fail "version ${package.version or "0"}."
    else
      [
        {
          inherit (requirement) name;
          value = package;
        }
      ]
      ++ map (value: {
        name = value.pname;
        inherit value;
      }) (concatMap extra requirement.extras);
in
builtins.listToAttrs (concatMap packagesFor requirements)
