# What the command line asks of a flake, as data. Private: it changes with `protocol`.
{
  config,
  system,
  resolve,
  buildWith,
  flake,
}:
let
  inherit (builtins)
    attrNames
    concatMap
    elemAt
    mapAttrs
    ;
  inherit (import ./lib/sets.nix) fromNames setOf;
  tasks = import ./tasks.nix;
  text = import ./lib/text.nix;

  declared = buildWith (resolve config.toolchain) { };

  pick =
    where: set: name:
    set.${name} or (text.fail "${where}.${name}" "there is no such name. ${text.suggest name (attrNames set)}");

  # The nodes behind names such as "snli", "datasets.snli", "trainings.x" and "trainings.x.entry".
  find =
    graph: names:
    let
      wanted = map (parse graph.families) names;
      nodesOf =
        { family, entry }:
        if entry == "" then
          builtins.attrValues family.nodes
        else
          [ (pick family.owner (removeAttrs family.nodes [ "" ]) entry) ];
    in
    builtins.seq (graph.settled (map (it: it.family) wanted)) (concatMap nodesOf wanted);

  parse =
    families: name:
    let
      parts = builtins.match "((datasets|trainings)\\.)?(.*)" name;
      it = text.nameAndEntry (elemAt parts 2);
      group =
        if elemAt parts 1 != null then
          elemAt parts 1
        else if families.trainings ? ${it.name} && !families.datasets ? ${it.name} then
          "trainings"
        else
          "datasets";
    in
    {
      inherit (it) entry;
      family = pick group families.${group} it.name;
    };

  srcOf = name: (pick "datasets" config.datasets name).src;

  isReplaceable =
    name:
    srcOf name != null || text.fail "--src" "`${name}` has no `src` to replace. Name the dataset that has: --src DATASET=PATH.";

  # The datasets in a dataset's `src.from`, and those with a source of their own that these lead to.
  chainBefore =
    name:
    let
      before =
        other:
        let
          from = (srcOf other).from or [ ];
        in
        map (reference: { key = (text.nameAndEntry reference).name; }) (if builtins.isList from then from else [ from ]);
      names = map (it: it.key);
      chain = builtins.genericClosure {
        startSet = before name;
        operator = it: before it.key;
      };
    in
    {
      from = names (before name);
      starts = builtins.filter (other: (srcOf other).form or "from" != "from") (names chain);
    };

  relative = path: if path == null then null else text.inRepository path;

  # Everything that can be said of a node without a toolchain.
  declaration =
    sources:
    node@{ src, options, ... }:
    {
      inherit (node) option;
      configuration = import ./lib/exact.nix node.configuration;
      about = node.about or { };
      checkScripts = relative (node.checks.directoryPath or null);
      needs = map (other: other.owner) node.needs;
      # A path from --src stays absolute, even if it lies in the store as the flake does.
      src =
        if src ? path then
          src // { path = (if builtins.elem (toString src.path) (builtins.attrValues sources) then toString else relative) src.path; }
        else
          src;
      step =
        if options == null then
          null
        else
          removeAttrs options [
            "GPU"
            "settings"
          ]
          // {
            gpu = options.GPU;
            directoryPath = relative options.directoryPath;
            pythonPath = map relative options.pythonPath;
          };
    };

  # Most nodes have the same toolchain, whose description is long, so each is given once under this key.
  toolsOf = node: with node.environment.shell { }; builtins.hashString "md5" "${PATH} ${PYTHONPATH}";

  planned =
    sources: node:
    declaration sources node
    // {
      inherit (node) scripts modules;
      work = tasks.workOf node;
      checks = tasks.checksOf node;
      tools = toolsOf node;
      origin = if node.origin or null == null then null else tasks.taskOf node node.origin;
      frozen = if node.frozen or null == null then null else removeAttrs node.frozen [ "step" ] // { work = tasks.workOf node.frozen.step; };
      downloads = node.source.downloads or [ ];
      # A store path stands for a local source's content. Split by file, it is never copied whole.
      localSource =
        if node.src.form or null != "local" then
          null
        else if node.isReadByFile then
          mapAttrs (_: part: part.content) node.source.parts
        else
          "${node.source.folder}";
    };

  byOwner = setOf (node: node.owner);
in
{
  protocol = 3;

  inherit (declared) environment;

  toolchain = _: config.toolchain;

  list = _: {
    inherit (config) toolchain;
    nodes = byOwner (declaration { }) declared.nodes;
  };

  # The packages that the shell and each step ask for, if any.
  packages =
    _:
    let
      requests = byOwner (node: declared.packagesOf node.options) declared.nodes // {
        mkFlake = declared.packagesOf { };
      };
    in
    removeAttrs requests (builtins.filter (owner: requests.${owner} == declared.noPackages) (attrNames requests));

  # The locked toolchain's downloads, with the packages of each of these requests added.
  lockedDownloads = map (request: ((buildWith "locked" { }).withPackages "mkFlake" request).downloads);

  plan =
    {
      names,
      toolchain,
      sources,
      allowStale,
      sandboxed,
    }:
    let
      graph = buildWith (resolve (if toolchain == null then config.toolchain else toolchain)) {
        inherit allowStale sandboxed;
        localSources = sources;
      };
      targets = find graph names;
      nodes = import ./sources/read-by-file.nix {
        inherit targets;
        nodes = graph.withUpstream targets;
      };
    in
    builtins.deepSeq (map isReplaceable (attrNames sources)) {
      inherit flake;
      cut = fromNames chainBefore (builtins.filter (name: (srcOf name) ? from) (attrNames sources));
      targets = map (node: node.owner) targets;
      nodes = byOwner (planned sources) nodes;
      tools = mapAttrs (_: alike: {
        inherit ((builtins.head alike).environment) versions;
        toolchainDownloads = (builtins.head alike).environment.downloads;
      }) (builtins.groupBy toolsOf nodes);
      toolchain = {
        inherit system;
        inherit (graph.environment) name;
        core = graph.environment.core.outPath;
        tasks = tasks.compiling graph.environment;
        declared = config.toolchain;
      };
    };
}
