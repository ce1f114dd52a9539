# What the command line asks of a flake, as data. Private: it changes with `protocol`.
{
  config,
  resolve,
  buildWith,
  flake,
}:
let
  inherit (builtins)
    attrNames
    concatMap
    elemAt
    listToAttrs
    mapAttrs
    ;
  text = import ./lib/text.nix;

  declared = buildWith (resolve config.toolchain) { };

  pick =
    where: set: name:
    set.${name} or (text.fail "${where}.${name}" "there is no such name. ${text.suggest name (attrNames set)}");

  # The nodes behind "snli", "datasets.snli", "trainings.x" or "trainings.x.entry".
  find =
    graph: name:
    let
      parts = builtins.match "((datasets|trainings)\\.)?([^.]*)(\\.(.*))?" name;
      base = elemAt parts 2;
      entry = elemAt parts 4;
      group =
        if elemAt parts 1 != null then
          elemAt parts 1
        else if graph.trainings ? ${base} && !graph.datasets ? ${base} then
          "trainings"
        else
          "datasets";
      node = pick group graph.${group} base;
    in
    if entry == null then graph.runsOf node else [ (pick node.owner node.entries entry) ];

  withUpstream =
    nodes:
    let
      keyed = map (node: node // { key = node.owner; });
    in
    builtins.genericClosure {
      startSet = keyed nodes;
      operator = node: keyed node.needs;
    };

  isReplaceable =
    options: name:
    options.src != null
    || text.fail "--src" "`${name}` has no `src` to replace. Name the dataset that has: --src DATASET=PATH.";

  relative = path: if path == null then null else text.inRepository path;

  # Everything that can be said of a node without a toolchain.
  declaration =
    node@{ src, options, ... }:
    {
      inherit (node) option;
      configuration = import ./lib/exact.nix node.configuration;
      about = builtins.intersectAttrs {
        license = null;
        description = null;
      } (config.datasets.${builtins.substring (builtins.stringLength "datasets.") (-1) node.owner} or { });
      needs = map (other: other.owner) node.needs;
      src = if src ? path then src // { path = relative src.path; } else src;
      step =
        if options == null then
          null
        else
          removeAttrs options [ "GPU" ]
          // {
            gpu = options.GPU;
            directoryPath = relative options.directoryPath;
            pythonPath = map relative options.pythonPath;
          };
    };

  # Not a set with `outPath`, which Nix would turn into that one string.
  located = drv: {
    derivation = drv.drvPath;
    path = drv.outPath;
  };

  planned =
    node:
    declaration node
    // located node.result
    // {
      inherit (node) scripts modules;
      inherit (node.environment) versions;
      shards = if node.shards == null then null else mapAttrs (_: located) node.shards;
      downloads = node.source.downloads or [ ];
      toolchainDownloads = node.environment.downloads;
      # A store path stands for a local source's content. Split by file, it is never copied whole.
      localSource =
        if node.src.form or null != "local" then
          null
        else if node.isReadByFile then
          mapAttrs (_: part: part.content) node.source.parts
        else
          "${node.source.folder}";
    };

  byOwner =
    describe: nodes:
    listToAttrs (
      map (node: {
        name = node.owner;
        value = describe node;
      }) nodes
    );
in
{
  protocol = 1;

  inherit (declared) environment;

  list = _: {
    inherit (config) toolchain;
    nodes = byOwner declaration declared.nodes;
  };

  # The Python packages that each step, and the shell, asks for.
  packages =
    _:
    listToAttrs (
      builtins.filter (item: item.value != [ ]) (
        [
          {
            name = "pythonPackages";
            value = config.pythonPackages;
          }
        ]
        ++ map (node: {
          name = node.owner;
          value = config.pythonPackages ++ node.options.pythonPackages or [ ];
        }) declared.nodes
      )
    );

  # The locked toolchain's downloads, with each of these lists of packages added.
  lockedDownloads = map (names: ((buildWith "locked" { }).withPackages "pythonPackages" names).downloads);

  plan =
    {
      names,
      toolchain,
      sources,
    }:
    let
      graph = buildWith (resolve (if toolchain == null then config.toolchain else toolchain)) sources;
      targets = concatMap (find graph) names;
    in
    builtins.deepSeq (map (name: isReplaceable (pick "datasets" config.datasets name) name) (attrNames sources)) {
      inherit flake;
      targets = map (node: node.owner) targets;
      nodes = byOwner planned (
        import ./sources/read-by-file.nix {
          inherit targets;
          nodes = withUpstream targets;
        }
      );
      toolchain = {
        inherit (graph.environment) name downloads;
        core = graph.environment.core.outPath;
        declared = config.toolchain;
      };
    };
}
