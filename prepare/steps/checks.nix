# A dataset's `checks`. They read its result and nothing reads them, so they change no store path.
# Each has tasks of its own, which stay cached when another changes. flakemill.corpus.checks does the work.
{
  # The dataset's node, and that as a source.
  node,
  source,
  name,
  checks,
}:
let
  inherit (builtins) concatMap mapAttrs;
  inherit (node) environment;
  option = "${node.owner}.checks";
  label = "the checks of ${node.owner}";

  divided = shards: import ./shards.nix { inherit option source shards; };
  # A source that cannot be divided by file is read whole.
  runs = if (builtins.tryEval (divided "files")).success then divided "files" else divided 1;
  phases = import ./phases.nix {
    inherit environment runs;
    name = "${name}-check";
    owner = label;
    step.spec = {
      inherit option;
      env = { };
    };
  };

  # A step's manifest has its counts already.
  hasManifest = node.options != null;
  scans =
    if checks.filled != [ ] || (checks.minRows != null && !hasManifest) then
      phases.perShard "scan" {
        inherit (checks) filled;
        call = "checks.scan";
      }
    else
      [ ];

  comparison =
    check: field:
    let
      ranges = phases.tasksFor phases.count;
      keys = phases.exchange {
        phase = "${check}-keys";
        senders = map (shards: {
          inherit shards field;
          call = "checks.send_keys";
        }) phases.bundles;
        edges = builtins.genList (edge: edge) (ranges + 1);
      };
      findings = phases.perRange check (
        map (parts: {
          inherit parts check;
          call = "checks.find_clashes";
        }) keys.parts
      );
    in
    {
      tasks = keys.tasks ++ findings;
      told = { inherit check field findings; };
    };
  comparisons =
    map (comparison "unique") checks.unique
    ++ (if checks.disjoint == null then [ ] else [ (comparison "disjoint" checks.disjoint) ]);

  step = import ./step.nix {
    inherit environment option;
    inherit (node) owner;
    inputs = { };
    options = mapAttrs (_: it: it.default or null) (import ../options).step // {
      inherit (checks) commands directoryPath;
      drop = [ ];
      allowEmpty = true;
    };
  };
  run = step.derivationOf {
    name = "${name}-check-commands";
    inherit (node) configuration;
    variables = { };
    source = {
      inherit (source) folder;
      pin = null;
    };
  };
  commands = if checks.commands == null then [ ] else [ (run // { label = "${label}, commands"; }) ];

  verdict = phases.once "verdict" {
    inherit scans commands;
    inherit (checks) minRows filled;
    dataset = node.name;
    isOperation = node.options ? operation;
    # Nix's versions write a float differently in JSON.
    maxDropped = if checks.maxDropped == null then null else toString checks.maxDropped;
    result = if hasManifest && (checks.minRows != null || checks.maxDropped != null) then source.folder else null;
    comparisons = map (it: it.told) comparisons;
    call = "checks.judge";
    preferLocalBuild = true;
  };
in
{
  inherit (checks) directoryPath;
  # It can be built only if every check passes.
  verdict = verdict // {
    inherit label;
  };
  earlier = scans ++ concatMap (it: it.tasks) comparisons ++ commands;
}
