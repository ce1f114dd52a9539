# The text of docs/reference/options.md.
let
  inherit (builtins) attrNames concatStringsSep toJSON;
  options = import ./default.nix;
  operations = (import ../operations).all;

  toNix =
    value:
    if builtins.isList value then
      "[ ${concatStringsSep "" (map (item: toNix item + " ") value)}]"
    else if value == { } then
      "{ }"
    else
      toJSON value;

  row =
    name: option:
    let
      default = if option ? default then "`${toNix option.default}`" else "required";
    in
    "| `${name}` | ${option.type.name} | ${default} | ${option.description} |";

  section = title: set: ''
    ## ${title}

    | Option | Type | Default | Meaning |
    |---|---|---|---|
    ${concatStringsSep "\n" (map (name: row name set.${name}) (attrNames set))}
  '';
in
concatStringsSep "\n" [
  ''
    # Options

    <!-- Made by: nix eval --raw --file prepare/options/page.nix > docs/reference/options.md -->

    These are the options of `flakemill.lib.mkFlake { … }`. See also [steps](../guides/steps.md) and
    [sources](../guides/sources.md).
  ''
  (section "The flake" options.flake)
  (section "`datasets.NAME`" options.dataset)
  (section "`src`: a Hub repository" options.sources.hub)
  (section "`src`: a Hub repository, file by file" options.sources.files)
  (section "`src`: a folder or a bucket outside Git" options.sources.location)
  (section "`src`: one download" options.sources.url)
  (section "`src`: another dataset" options.sources.from)
  (concatStringsSep "\n" (map (name: section "`${name}`" operations.${name}.options) (attrNames operations)))
  (section "`prepare`, and `trainings.NAME`" options.step)
  (section "`checks`" options.checks)
]
