# One dataset or training: its derivation, and those of its shards.
{
  environment,
  name,
  owner,
  option,
  # The step's options, or null for a dataset that is only its source.
  options,
  source ? null,
  inputs ? { },
  configuration ? null,
}:
let
  inherit (builtins) head length;
  inherit (import ../lib/sets.nix) setOf;

  step = import ./step.nix {
    inherit
      environment
      owner
      option
      options
      inputs
      ;
  };

  members = if source ? members then { inherit (source) members; } else { };
  whole = {
    inherit name configuration;
    source = if source == null then null else { inherit (source) folder pin content; } // members;
    variables = { };
  };

  isSharded = options != null && options.shards != null;
  runs = map (shard: whole // shard // { name = "${name}-shard-${shard.id}"; }) (
    import ./shards.nix {
      inherit option source;
      inherit (options) shards;
    }
  );
  phases = import ./phases.nix {
    inherit
      environment
      name
      owner
      step
      runs
      isTogether
      ;
  };
  # Whether one machine is known to hold the result. A step that makes its own shards may make any amount.
  isSmall = source.isSmall or false && !builtins.isInt (if options ? operation then null else options.shards or null);
  isTogether =
    (isSmall || length runs == 1)
    && builtins.all (count: count == null || count <= (import ./together.nix).mostShards) [
      (length runs)
      (options.settings.shards or null)
    ];
  made =
    if options.operation or null == null then
      { shards = phases.steps; }
    else
      phases.finished ((import ../operations).all.${options.operation}.phases phases options.settings);
  shards = setOf (shard: shard.id) (shard: shard) made.shards;
  order = map (shard: shard.id) made.shards;

  isSplit = source != null && options.shards == "files" && (source.parts != null || source ? members);
  withOrigin =
    summariser: attributes:
    environment.run (
      import ./provenance.nix {
        inherit inputs;
        environment = summariser;
        # A source that is split by file is never needed whole, which for a local one would be a second copy.
        # But new shards cannot tell the hashes of its files.
        source =
          if isSplit && !(made.hasNewShards or false && source.content != null) then
            members
            // {
              inherit (source) pin;
              folder = null;
            }
          else
            whole.source;
      }
      // {
        checks = source.checks or [ ];
        preferLocalBuild = true;
      }
      // attributes
    );

  gathered = withOrigin environment {
    inherit
      name
      shards
      order
      option
      ;
    inherit (options) allowEmpty;
    sourceFiles = builtins.filter (path: path != null) (map (run: run.path or null) runs);
    module = "flakemill.builder.gather";
  };

  readsJoined = options != null && source ? members && !isSharded;
  joined = source.folder // {
    label = "${owner}, source";
  };

  plainSource =
    if source.folder ? drvPath then
      source.folder
    else
      environment.run {
        inherit name;
        module = "flakemill.fetch.linked_folder";
        folders."." = source.folder;
      };
in
{
  inherit
    owner
    option
    options
    source
    configuration
    environment
    isSmall
    ;
  # The derivations that its shards or its step need first.
  earlier = (if readsJoined then [ joined ] else [ ]) ++ (if isSharded then made.earlier or [ ] else [ ]);
  order = if isSharded then order else null;
  scripts = if options == null then null else step.scripts;
  modules = if options == null then [ ] else step.pythonPath;
  shards = if isSharded then shards else null;
  origin =
    if isSharded then
      withOrigin null {
        name = "${name}-origin";
        module = "flakemill.builder.provenance";
      }
      // {
        label = "the origin of ${owner}";
      }
    else
      null;

  result =
    if options == null then
      plainSource
    else if isSharded then
      gathered
    else
      step.derivationOf whole;

  shell =
    if options == null then
      environment.shell {
        name = "${name}-shell";
        dataset = source.folder;
      }
    else
      step.shellOf (if isSharded then head runs else whole);
}
