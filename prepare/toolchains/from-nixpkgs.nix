# Requirements as packages of nixpkgs, by name. It has one version of each, so constraints are only checked.
{
  available,
  requirements,
  owner,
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

  packagesFor =
    requirement:
    let
      fail =
        problem:
        text.fail owner "`pythonPackages` asks for ${requirement.text}, and nixpkgs has ${problem}. Change it, or use `toolchain = \"locked\"`, which takes wheels from PyPI.";
      package = available.${requirement.name};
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
          fail "no extra `${name}` for it";
    in
    if !available ? ${requirement.name} then
      fail "no Python package of that name"
    else if filter (constraint: !satisfies package.version constraint) requirement.constraints != [ ] then
      fail "version ${package.version}"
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
