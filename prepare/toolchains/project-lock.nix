# What a project's flakemill.lock.json pins for one step's requirements. This alone judges it stale.
{
  lock,
  owner,
  python,
  programs,
}:
# The versions of the toolchain's `python` and `glibc`, and in `versions` those of its own wheels.
toolchain:
let
  inherit (builtins) all attrNames filter;
  text = import ../lib/text.nix;

  document = builtins.fromJSON (builtins.readFile lock);

  pinned =
    {
      option,
      requirements,
      entries,
      fitsToolchain,
    }:
    let
      wanted = map (requirement: requirement.text) requirements;
      found = filter (entry: entry.requirements == wanted) entries;
      entry = builtins.head found;
      fail = problem: text.fail owner "`${option}` asks for ${text.list wanted}, ${problem}";
    in
    if wanted == [ ] then
      { }
    else if lock == null || !builtins.pathExists lock then
      fail "and there is no flakemill.lock.json that Git tracks. Run `flakemill lock`."
    else if document.format or null != 1 then
      fail "and this flakemill cannot read the format of flakemill.lock.json. Run `nix flake update`."
    else if found == [ ] then
      fail "which flakemill.lock.json does not cover: the lock is stale. Run `flakemill lock`."
    else if entry.python != toolchain.python || !fitsToolchain entry then
      fail "which flakemill.lock.json resolved for another toolchain: the lock is stale. Run `flakemill lock`."
    else
      entry;

  forPython = pinned {
    option = "pythonPackages";
    requirements = python;
    entries = document.environments;
    fitsToolchain =
      entry: all (name: toolchain.versions.${name} or null == entry.provided.${name}) (attrNames entry.provided);
  };

  forPrograms = pinned {
    option = "packages";
    requirements = programs;
    entries = document.programs or [ ];
    fitsToolchain = entry: entry.glibc == toolchain.glibc;
  };
in
{
  wheels = filter (file: !file ? buildWith) forPython.wheels or [ ];
  sources = filter (file: file ? buildWith) forPython.wheels or [ ];
  programs = forPrograms.packages or [ ];
}
