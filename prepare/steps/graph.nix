# From checked options to connected nodes, for one system and one toolchain.
{
  config,
  environment,
  packageLock,
  # Local copies to build on in place of declared sources, by dataset.
  localSources,
  # The `records` of flakemill.frozen.json, and `whenStale`, as frozen.nix takes them.
  frozen,
  # False where Nix has no sandbox. Steps then have other store paths, and do not refuse to run.
  sandboxed,
  # This graph, with the sandbox, for any system and toolchain.
  graphOn,
}:
let
  inherit (builtins)
    attrNames
    attrValues
    concatMap
    filter
    mapAttrs
    ;
  inherit (import ../lib/nesting.nix) nest;
  inherit (import ../lib/sets.nix) fromNames;
  text = import ../lib/text.nix;
  operations = import ../operations;
  sourceOf = import ../sources { inherit environment; };

  # The flake's own packages, and those that a step's `options` add.
  packagesOf = options: fromNames (option: config.${option} ++ options.${option} or [ ]) (attrNames noPackages);
  noPackages = {
    pythonPackages = [ ];
    packages = [ ];
  };

  withPackages =
    owner: request:
    if request == noPackages then
      environment
    else
      environment.withPackages (
        request
        // {
          inherit owner;
          lock = packageLock;
        }
      );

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
    let
      from = (srcOf name).from or [ ];
    in
    map (known "datasets.${name}.src.from") (if builtins.isList from then from else [ from ])
    ++ copied "datasets.${name}.prepare" config.datasets.${name}.prepare;

  walk =
    visit:
    import ../lib/walk.nix {
      inherit visit;
      onCycle =
        route:
        text.fail (builtins.head route).owner "depends on itself (${
          builtins.concatStringsSep " -> " (map (node: node.name) route)
        }). Remove one of these from `src.from` or `copyDatasets`.";
    };

  # These nodes and all that they need. Call it before asking for a node's result, which may be in a cycle.
  withUpstream = walk (node: builtins.all (need: need.options == null || need.result.drvPath != "") node.needs);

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
      // (if options == null && !source ? members then { declared = source.pin; } else { });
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
          map (id: {
            inherit id;
            place = "shards/${id}/";
            source = input // {
              folder = node.shards.${id};
            };
          }) node.order;
    };

  nodeOf =
    { owner, option, options, ... }@arguments:
    import ./node.nix (
      arguments
      // {
        environment = withPackages owner (packagesOf options) // {
          inherit sandboxed;
        };
        inputs = fromNames asInput (copied option options);
      }
    );

  dataset =
    name: declared:
    let
      owner = "datasets.${name}";
      src = srcOf name;
      operation = builtins.head (operations.namedIn declared ++ [ "prepare" ]);
    in
    nodeOf rec {
      inherit name owner;
      option = "${owner}.${operation}";
      options =
        if operation == "prepare" then declared.prepare else operations.stepOf operation declared.${operation} source;
      source =
        if src == null then
          null
        else if builtins.isList (src.from or null) then
          import ../sources/list.nix {
            inherit name owner environment;
            sources = map asSource src.from;
          }
        else if src.form == "from" then
          asSource src.from
        else
          sourceOf { inherit owner src; };
    }
    // {
      inherit name src;
      about = { inherit (declared) license description; };
      needs = map (other: datasets.${other}) (namesUsedBy name);
      entries = { };
    };

  withFreeze =
    name: node:
    if frozen.records ? ${name} then
      import ./frozen.nix rec {
        inherit name node environment;
        inherit (frozen) whenStale;
        record = frozen.records.${name};
        original = (graphOn record.system record.toolchain).thawed.${name};
      }
    else
      node;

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
          folders = mapAttrs (_: entry: entry.result) entries;
        };
      };

  thawed = mapAttrs dataset config.datasets;
  datasets = mapAttrs withFreeze thawed;
  trainings = mapAttrs training config.trainings;

  output =
    attribute:
    mapAttrs (
      _: node:
      let
        value = builtins.seq (withUpstream (runsOf node)) node.${attribute};
      in
      if node.entries == { } then value else nest value (output attribute node.entries)
    );

  shell = (withPackages "mkFlake" (packagesOf { })).shell { name = "flakemill-shell"; };
  runsOf = node: if node.entries == { } then [ node ] else attrValues node.entries;
  nodes = walk (_: null) (concatMap runsOf (attrValues datasets ++ attrValues trainings));
in
{
  inherit
    datasets
    thawed
    trainings
    nodes
    runsOf
    environment
    packagesOf
    noPackages
    withPackages
    withUpstream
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
    folders = { };
    evaluated = builtins.hashString "sha256" (
      builtins.unsafeDiscardStringContext (toString (map (node: node.result.drvPath) (withUpstream nodes)))
    );
  };
}
