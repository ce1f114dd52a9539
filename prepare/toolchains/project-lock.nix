# The entry of a project's flakemill.lock.json for one list of requirements. This alone judges it stale.
# `versions` are those of the toolchain's own wheels.
{
  lock,
  owner,
  requirements,
}:
python: versions:
let
  inherit (builtins) all attrNames filter;
  text = import ../lib/text.nix;

  wanted = map (requirement: requirement.text) requirements;
  document = builtins.fromJSON (builtins.readFile lock);
  entries = filter (entry: entry.requirements == wanted) document.environments;
  entry = builtins.head entries;

  fitsToolchain =
    entry.python == python
    && all (name: versions.${name} or null == entry.provided.${name}) (attrNames entry.provided);

  fail = problem: text.fail owner "`pythonPackages` asks for ${text.list wanted}, ${problem}";
in
if lock == null || !builtins.pathExists lock then
  fail "and there is no flakemill.lock.json that Git tracks. Run `flakemill lock`."
else if document.format or null != 1 then
  fail "and this flakemill cannot read the format of flakemill.lock.json. Run `nix flake update`."
else if entries == [ ] then
  fail "which flakemill.lock.json does not cover: the lock is stale. Run `flakemill lock`."
else if !fitsToolchain then
  fail "which flakemill.lock.json resolved for another toolchain: the lock is stale. Run `flakemill lock`."
else
  entry
