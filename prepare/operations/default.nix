# The operations across shards, which stand in place of `prepare`. flakemill.corpus does their work. Each has:
#   description  for the page of options
#   options      their declarations
#   checked      optionally, from where they stand and their values to those that count
#   phases       from ../steps/phases.nix and those values to the result's `shards`, and the `earlier` derivations
let
  inherit (builtins) attrNames filter mapAttrs;
  types = import ../options/types.nix;

  # Nix's versions write a float differently in JSON.
  asText =
    value:
    if builtins.isFloat value then builtins.head (builtins.match "(.*[^0.])\\.?0*" (toString value)) else toString value;
in
rec {
  all = {
    dedup = import ./dedup.nix;
    group = import ./group.nix;
    shuffle = import ./shuffle.nix;
    top = import ./top.nix;
  };

  options = mapAttrs (
    _: it:
    types.optional (types.converted (types.record it.options) (it.checked or (_: value: value))) "In place of `prepare`: ${it.description}"
  ) all;

  namedIn = dataset: filter (name: dataset.${name} != null) (attrNames all);

  # The options of a step that stands for it. With its settings in `env`, the manifest and `why` tell them.
  stepOf =
    operation: settings: source:
    mapAttrs (_: option: option.default or null) (import ../options).step
    // {
      inherit operation settings;
      commands = "python -m flakemill.corpus";
      drop = [ "." ];
      allowEmpty = true;
      env = mapAttrs (_: asText) (removeAttrs settings (filter (key: settings.${key} == null) (attrNames settings)));
      shards = if source.parts != null || source.shards or null != null then "files" else 1;
    };
}
