# One sandboxed step, and a shell like it. This file decides the inputs; flakemill.builder.step does the work.
{
  environment,
  owner,
  option,
  options,
  # The datasets that `copyDatasets` names, as provenance.nix takes them.
  inputs,
}:
let
  inherit (builtins) attrNames concatStringsSep mapAttrs;
  provenance = import ./provenance.nix;
  exact = import ../lib/exact.nix;

  # What a script could otherwise pick up from the machine. A recipe's `env` overrides these.
  fixedVariables = {
    LC_ALL = "C.UTF-8";
    PYTHONUTF8 = "1";
    PYTHONHASHSEED = "0";
    PYTHONDONTWRITEBYTECODE = "1";
    PYTHONUNBUFFERED = "1";
    SOURCE_DATE_EPOCH = "315532800";
    TZ = "UTC";
    HF_HUB_OFFLINE = "1";
    HF_DATASETS_OFFLINE = "1";
    TRANSFORMERS_OFFLINE = "1";
    HF_HUB_DISABLE_TELEMETRY = "1";
    HF_DATASETS_DISABLE_PROGRESS_BARS = "1";
    # A floating-point sum depends on how many threads share it.
    OMP_NUM_THREADS = "1";
    OPENBLAS_NUM_THREADS = "1";
    MKL_NUM_THREADS = "1";
  };

  # Copied under a fixed name, so that its store path depends on its content alone.
  stored =
    path:
    builtins.path {
      inherit path;
      name = "scripts";
      filter = file: _: baseNameOf file != "__pycache__";
    };
  scripts = if options.directoryPath == null then null else stored options.directoryPath;
  pythonPath = map stored options.pythonPath;

  gpu = options.GPU;
  # The name is all that a remote builder's pre-build hook learns of a derivation, so the marker goes there.
  namePrefix = if gpu == null then "" else "gpu+${gpu}-";
  features = if gpu == null || gpu == "any" then { } else { requiredSystemFeatures = [ gpu ]; };

  common = {
    inherit
      owner
      option
      fixedVariables
      gpu
      scripts
      pythonPath
      ;
    inherit (options) commands drop env allowEmpty;
    inherit ((builtins.fromTOML (builtins.readFile ../../pyproject.toml)).project) version;
    inherit (environment) sandboxed;
    toolchain = { inherit (environment) name versions; };
    toolchainPaths = environment.closure;
  };

  # A step lays out a shard's one file itself, which spares a derivation for every shard.
  given = source: if source ? links then source // { folder = null; } else source;

  quoted = text: "'${builtins.replaceStrings [ "'" ] [ "'\\''" ] text}'";
in
rec {
  inherit scripts pythonPath;
  spec = common;

  # A run is { name; source; variables; configuration; }: the whole step, or one shard of it.
  attributesOf =
    run:
    provenance {
      inherit inputs;
      source = given run.source;
      environment = if run.variables ? shard then null else environment;
    }
    // {
      spec = common // {
        inherit (run) variables;
        configuration = exact run.configuration;
      };
    };

  derivationOf =
    run:
    environment.run (
      features
      // attributesOf run
      // {
        name = namePrefix + run.name;
        module = "flakemill.builder.step";
        outputChecks.out.disallowedRequisites = environment.closure;
      }
    )
    // {
      inherit gpu;
    };

  # The variables are exported by the hook, as `nix develop` drops TZ, and a user's may be called `name`.
  shellOf =
    run:
    let
      laidOut = environment.run {
        name = "${run.name}-given";
        module = "flakemill.builder.workspace";
        inputs = mapAttrs (_: input: input.folder) inputs;
        configuration = exact run.configuration;
      };
      hasGiven = inputs != { } || run.configuration != null;
      variables =
        fixedVariables
        // (if gpu == null then { CUDA_VISIBLE_DEVICES = ""; } else { })
        // (if hasGiven then { FLAKEMILL_GIVEN = "${laidOut}"; } else { })
        // options.env
        // run.variables
        // (if run.source == null then { } else { dataset = "${run.source.folder}"; });
      # Only a link that such a shell made is replaced. `nix develop --command` runs no trap, and leaves it.
      linkGiven = ''
        for _fm_given in "$FLAKEMILL_GIVEN"/*; do
          _fm_link=$PWD/''${_fm_given##*/}
          if [[ -e $_fm_link && $(readlink "$_fm_link") != ${builtins.storeDir}/*-given/* ]]; then
            echo "flakemill: $_fm_link is in the way of the step's own, which is $_fm_given." >&2
          elif ln -sfn "$_fm_given" "$_fm_link"; then
            _fm_links+=("$_fm_link")
          fi
        done
        [[ $- != *i* ]] || trap 'rm -f -- "''${_fm_links[@]}"' EXIT
      '';
    in
    environment.shell {
      name = "${run.name}-shell";
      shellHook = concatStringsSep "\n" (
        map (name: "export ${name}=${quoted variables.${name}}") (attrNames variables)
        ++ (if pythonPath == [ ] then [ ] else [ "export PYTHONPATH=${concatStringsSep ":" pythonPath}:$PYTHONPATH" ])
        ++ (if hasGiven then [ linkGiven ] else [ ])
      );
    };
}
