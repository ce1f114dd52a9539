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
  inherit (import ../lib/sets.nix) fromNames setOf;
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

  asList = value: if builtins.isList value then value else [ value ];

  familyOf =
    name: owner: option: options: from:
    let
      named = where: map (text: { inherit where text; });
    in
    import ./entries.nix {
      inherit name owner option;
      inherit (families) datasets;
      configurations = options.configurations or { };
      references = named "${owner}.src.from" (asList from) ++ named "${option}.copyDatasets" (options.copyDatasets or [ ]);
    };

  # A family is a dataset or a training as it is declared. Its `nodes` has one for each of its entries.
  families = {
    datasets = mapAttrs (
      name: declared:
      familyOf name "datasets.${name}" "datasets.${name}.prepare" declared.prepare ((srcOf name).from or [ ])
      // {
        nodes = mapAttrs (entry: node: withChecks name entry (withFreeze name entry node)) thawed.${name};
      }
    ) config.datasets;
    trainings = mapAttrs (
      name: declared:
      let
        family = familyOf name "trainings.${name}" "trainings.${name}" declared [ ];
      in
      family // { nodes = forEntries family (training family.owner declared); }
    ) config.trainings;
  };

  forEntries = family: make: fromNames (entry: make (family.describe entry)) family.entries;

  # The node behind a name in an entry's `src.from` or `copyDatasets`.
  readBy =
    entry: reference:
    let
      it = entry.reads reference;
    in
    families.datasets.${it.name}.nodes.${it.entry};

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

  # The same families. Call it before asking for their nodes, as one may be in a cycle or end a long chain.
  settled = chosen: builtins.seq (walk (family: family.entries) chosen) chosen;

  # These nodes and all that they need. Call it before asking for a node's result, which may end a long chain.
  withUpstream = walk (node: builtins.all (need: builtins.seq need.isSmall (need.options == null || need.result.drvPath != "")) node.needs);

  # A dataset as another step reads it. `declared` is the pin of one that has no manifest to tell it.
  asInput =
    {
      name,
      options,
      result,
      source,
      ...
    }:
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
    node:
    let
      input = asInput node;
    in
    input
    // {
      inherit (node) isSmall;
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
    entry:
    { options, ... }@arguments:
    import ./node.nix (
      arguments
      // {
        inherit (entry) owner configuration;
        name = entry.storeName;
        options = if options == null then null else removeAttrs options [ "configurations" ];
        environment = withPackages entry.owner (packagesOf options) // {
          inherit sandboxed;
        };
        inputs = fromNames (reference: asInput (readBy entry reference)) (options.copyDatasets or [ ]);
      }
    )
    // {
      inherit (entry) name;
    };

  dataset =
    name: declared:
    let
      owner = "datasets.${name}";
      src = srcOf name;
      operation = builtins.head (operations.namedIn declared ++ [ "prepare" ]);
      pinned = sourceOf { inherit owner src; }; # which all entries share
    in
    entry:
    let
      read = readBy entry;
    in
    nodeOf entry rec {
      option = "${owner}.${operation}";
      options =
        if operation == "prepare" then declared.prepare else operations.stepOf operation declared.${operation} source;
      source =
        if src == null then
          null
        else if builtins.isList (src.from or null) then
          import ../sources/list.nix {
            inherit environment;
            inherit (entry) owner;
            name = entry.storeName;
            sources = map (reference: asSource (read reference) // { inherit reference; }) src.from;
          }
        else if src.form == "from" then
          asSource (read src.from)
        else
          pinned;
    }
    // {
      inherit src;
      about = { inherit (declared) license description; };
      needs = map read (asList (src.from or [ ]) ++ declared.prepare.copyDatasets or [ ]);
    };

  withFreeze =
    name: entry: node:
    let
      record = frozen.records.${node.name} or null;
    in
    if record == null then
      node
    else
      import ./frozen.nix {
        inherit node environment record;
        inherit (node) name;
        inherit (frozen) whenStale;
        original = (graphOn record.system record.toolchain).thawed.${name}.${entry};
      };

  withChecks =
    name: entry: node:
    let
      inherit (config.datasets.${name}) checks;
    in
    node
    // {
      checks =
        if checks == null then
          null
        else
          import ./checks.nix {
            inherit node checks;
            name = (families.datasets.${name}.describe entry).storeName;
            source = asSource node;
          };
    };

  training =
    option: options: entry:
    nodeOf entry { inherit option options; }
    // {
      src = null;
      checks = null;
      needs = map (readBy entry) options.copyDatasets;
    };

  thawed = mapAttrs (name: declared: forEntries families.datasets.${name} (dataset name declared)) config.datasets;

  # `whole` gives what stands for all of a family's entries, from what stands for each.
  output =
    attribute: whole:
    mapAttrs (
      name: family:
      let
        each = mapAttrs (_: node: builtins.seq (withUpstream [ node ]) node.${attribute}) family.nodes;
      in
      builtins.seq (settled [ family ]) (each."" or (nest (whole name each) each))
    );

  resultsOf = output "result" (
    name: folders:
    environment.run {
      inherit name folders;
      module = "flakemill.fetch.linked_folder";
    }
  );
  shellsOf = output "shell" (_: each: builtins.head (attrValues each));

  shell = (withPackages "mkFlake" (packagesOf { })).shell { name = "flakemill-shell"; };
  nodes = concatMap (family: attrValues family.nodes) (settled (concatMap attrValues (attrValues families)));
in
{
  inherit
    families
    settled
    thawed
    nodes
    environment
    packagesOf
    noPackages
    withPackages
    withUpstream
    ;

  results = mapAttrs (_: resultsOf) families;

  verdicts = setOf (node: "dataset-${node.name}") (node: builtins.seq (withUpstream [ node ]) node.checks.verdict) (
    filter (node: node.checks != null) nodes
  );

  # `nix develop .#datasets.NAME` looks here first. `nix flake check` wants a derivation at the first level.
  shells = {
    default = shell;
    datasets = nest shell (shellsOf families.datasets);
    trainings = nest shell (shellsOf families.trainings);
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
