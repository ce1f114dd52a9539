# From checked options to connected nodes, for one system and one toolchain.
{
  config,
  environment,
  packageLock,
  # Local copies to build on in place of declared sources, by dataset.
  localSources,
}:
let
  inherit (builtins)
    attrNames
    attrValues
    concatMap
    filter
    listToAttrs
    mapAttrs
    ;
  inherit (import ../lib/nesting.nix) nest;
  text = import ../lib/text.nix;
  sourceOf = import ../sources { inherit environment; };

  withPackages =
    owner: names:
    if names == [ ] then
      environment
    else
      environment.withPackages {
        inherit names owner;
        lock = packageLock;
      };

  srcOf =
    name:
    let
      inherit (config.datasets.${name}) src;
      # A copy of a download stands in for it wherever the flake pins the same one.
      isDownload = !builtins.elem (src.form or "local") [ "local" "from" ];
      twins = filter (other: isDownload && config.datasets.${other}.src == src) (attrNames localSources);
      given = if localSources ? ${name} then [ name ] else twins;
    in
    if given == [ ] then
      src
    else
      {
        form = "local";
        path = /. + localSources.${builtins.head given};
      };

  known =
    where: name:
    if config.datasets ? ${name} then
      name
    else
      text.fail where "there is no dataset `${name}`. ${text.suggest name (attrNames config.datasets)}";

  copied = option: options: map (known "${option}.copyDatasets") (options.copyDatasets or [ ]);

  namesUsedBy =
    name:
    (if (srcOf name).form or null == "from" then [ (known "datasets.${name}.src.from" (srcOf name).from) ] else [ ])
    ++ copied "datasets.${name}.prepare" config.datasets.${name}.prepare;

  requireNoCycle =
    name: value:
    let
      onward =
        { key, route }:
        map (next: {
          key = next;
          route = "${route} -> ${next}";
        }) (namesUsedBy key);
      reached = builtins.genericClosure {
        startSet = onward {
          key = name;
          route = name;
        };
        operator = onward;
      };
      cycles = filter (item: item.key == name) reached;
    in
    if cycles == [ ] then
      value
    else
      text.fail "datasets.${name}" "depends on itself (${(builtins.head cycles).route}). Remove one of these from `src.from` or `copyDatasets`.";

  # A dataset as another step reads it. `declared` is the pin of one that has no manifest to tell it.
  asInput =
    name:
    let
      inherit (datasets.${name}) options result source;
    in
    {
      folder = result;
      content = if options == null then source.content else null;
      pin = {
        form = "from";
        inherit name;
      }
      // (if options == null then { declared = source.pin; } else { });
    };

  asSource =
    name:
    let
      node = datasets.${name};
      input = asInput name;
    in
    input
    // {
      downloads = [ ];
      parts = if node.options == null then node.source.parts else null;
      linkedParts = if node.options == null then node.source.linkedParts else null;
      checks = if node.options == null then node.source.checks else [ ];
      shards =
        if node.options == null then
          node.source.shards or null
        else if node.shards == null then
          null
        else
          mapAttrs (_: folder: input // { inherit folder; }) node.shards;
    };

  nodeOf =
    { owner, option, options, ... }@arguments:
    import ./node.nix (
      arguments
      // {
        environment = (withPackages owner (config.pythonPackages ++ options.pythonPackages or [ ])).forStep options;
        inputs = listToAttrs (
          map (name: {
            inherit name;
            value = asInput name;
          }) (copied option options)
        );
      }
    );

  dataset =
    name: declared:
    let
      owner = "datasets.${name}";
      src = srcOf name;
    in
    requireNoCycle name (
      nodeOf {
        inherit name owner;
        option = "${owner}.prepare";
        options = declared.prepare;
        source =
          if src == null then
            null
          else if src.form == "from" then
            asSource src.from
          else
            sourceOf { inherit owner src; };
      }
      // {
        inherit src;
        needs = map (other: datasets.${other}) (namesUsedBy name);
        entries = { };
      }
    );

  training =
    name: declared:
    let
      option = "trainings.${name}";
      run =
        arguments:
        nodeOf (
          arguments
          // {
            inherit option;
            options = removeAttrs declared [ "configurations" ];
          }
        )
        // {
          src = null;
          needs = map (other: datasets.${other}) (copied option declared);
          entries = { };
        };
      entries = mapAttrs (
        entry: configuration:
        run {
          name = "${name}-${entry}";
          owner = "${option}.${entry}";
          inherit configuration;
        }
      ) declared.configurations;
    in
    if entries == { } then
      run {
        inherit name;
        owner = option;
      }
    else
      {
        inherit entries;
        owner = option;
        inherit (builtins.head (attrValues entries)) shell;
        result = environment.run {
          inherit name;
          module = "flakemill.fetch.linked_folder";
          args = map (entry: "${entry}=${entries.${entry}.result}") (attrNames entries);
        };
      };

  datasets = mapAttrs dataset config.datasets;
  trainings = mapAttrs training config.trainings;

  output =
    attribute:
    mapAttrs (
      _: node:
      if node.entries == { } then node.${attribute} else nest node.${attribute} (output attribute node.entries)
    );

  shell = (withPackages "pythonPackages" config.pythonPackages).shell { name = "flakemill-shell"; };
  runsOf = node: if node.entries == { } then [ node ] else attrValues node.entries;
  nodes = concatMap runsOf (attrValues datasets ++ attrValues trainings);
in
{
  inherit
    datasets
    trainings
    nodes
    runsOf
    environment
    withPackages
    ;

  results = {
    datasets = output "result" datasets;
    trainings = output "result" trainings;
  };

  # `nix develop .#datasets.NAME` looks here first. `nix flake check` wants a derivation at the first level.
  shells = {
    default = shell;
    datasets = nest shell (output "shell" datasets);
    trainings = nest shell (output "shell" trainings);
  };

  # `nix flake check` skips legacyPackages. Without their context the paths are evaluated, not built.
  evaluation = environment.run {
    name = "flakemill-evaluation";
    module = "flakemill.fetch.linked_folder";
    evaluated = builtins.hashString "sha256" (
      builtins.unsafeDiscardStringContext (toString (map (node: node.result.drvPath) nodes))
    );
  };
}
