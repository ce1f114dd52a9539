# The operations across shards, which stand in place of `prepare`. flakemill.corpus does their work. Each has:
#   description  for the page of options
#   options      their declarations
#   phases       from ../steps/phases.nix and its settings to the result's `shards`, and the `earlier` derivations
let
  inherit (builtins) attrNames filter mapAttrs;

  # Nix's versions write a float differently in JSON.
  asText =
    value:
    if builtins.isFloat value then
      builtins.head (builtins.match "(.*[^0.])\\.?0*" (toString value))
    else if builtins.isList value then
      builtins.toJSON value
    else
      toString value;
in
rec {
  all = {
    dedup = import ./dedup.nix;
  };

  namedIn = dataset: filter (name: dataset.${name} != null) (attrNames all);

  # The options of a step that stands for it. With its settings in `env`, the manifest and `why` tell them.
  stepOf =
    operation: settings: source:
    mapAttrs (_: option: option.default or null) (import ../options).step
    // {
      inherit operation settings;
      commands = "python -m flakemill.corpus.${operation}";
      drop = [ "." ];
      env = mapAttrs (_: asText) settings;
      shards = if source.parts != null || source.shards or null != null then "files" else 1;
    };
}
