# mkFlake: checks the options, then makes a flake's outputs for each system.
{ nixpkgs }:
arguments:
let
  inherit (builtins) elem filter mapAttrs;
  config = (import ./options).check arguments;
  inherit (import ./lib/nesting.nix) nest;
  inherit (import ./lib/text.nix) fail;
  inherit (import ./lib/sets.nix) fromNames;
  supported = import ./toolchains/systems.nix;

  # Current nixpkgs refuses to evaluate on an older Nix.
  automatic = if builtins.compareVersions builtins.nixVersion "2.18" >= 0 then "nixpkgs" else "locked";
  resolve = toolchain: if toolchain == "auto" then automatic else toolchain;
  chosen = resolve config.toolchain;

  # mkFlake is not given `self`, so the project is found from where its options are written.
  rootAbove =
    folder:
    if builtins.pathExists (folder + "/flake.nix") || dirOf folder == folder then
      folder
    else
      rootAbove (dirOf folder);
  position = builtins.unsafeGetAttrPos (builtins.head (builtins.attrNames arguments)) arguments;
  root = if position == null then null else rootAbove (dirOf (/. + position.file));
  packageLock =
    if root == null then
      fail "pythonPackages" "the project's folder cannot be told from these options. Write them out in the call of mkFlake."
    else
      root + "/flakemill.lock.json";
  stored = builtins.match ".*(${builtins.storeDir}/[^/]+).*" (position.file or "");
  # From 2.35, Nix names a store path for the flake and copies nothing there unless it is asked to.
  copied =
    path:
    builtins.path {
      path = /. + builtins.unsafeDiscardStringContext path;
      name = "source";
    };

  frozenRecords =
    let
      file = root + "/flakemill.frozen.json";
      content = builtins.fromJSON (builtins.readFile file);
    in
    if root == null || !builtins.pathExists file then
      { }
    else if content.version == 1 then
      content.datasets
    else
      fail "flakemill.frozen.json" "has format version ${toString content.version}. Run `nix flake update` for a flakemill that reads it.";

  # A function from a system and a toolchain to their graph, which makes each graph once.
  graphsWith =
    {
      localSources ? { },
      allowStale ? false,
      sandboxed ? true,
    }@settings:
    let
      graphs = mapAttrs (toolchain: systems: fromNames (graph toolchain) systems) supported;
      graphOn =
        system: toolchain:
        graphs.${toolchain}.${system}
          or (fail "toolchain" "\"${toolchain}\" is not available on ${system}. Use the other one.");
      graph =
        toolchain: system:
        import ./steps/graph.nix {
          inherit
            config
            localSources
            packageLock
            sandboxed
            ;
          graphOn = if sandboxed then graphOn else graphsWith (settings // { sandboxed = true; });
          environment = import ./toolchains/environment.nix { inherit system toolchain nixpkgs; };
          frozen = {
            records = frozenRecords;
            # A trial on other data says nothing of the frozen content, and just runs the step.
            whenStale =
              if localSources != { } then
                "thaw"
              else if allowStale then
                "keep"
              else
                "fail";
          };
        };
    in
    graphOn;

  forSystem =
    system:
    let
      buildWith = toolchain: settings: graphsWith settings system toolchain;
      default = buildWith chosen { };
      locked = buildWith "locked" { };
    in
    {
      legacyPackages = default.results // {
        locked = locked.results;
        unsandboxed = (buildWith chosen { sandboxed = false; }).results;
        _flakemill = import ./plan.nix {
          inherit
            config
            system
            resolve
            buildWith
            ;
          flake = if stored == null then null else copied (builtins.head stored);
        };
      };
      devShells =
        default.shells
        // (if elem system supported.locked then { locked = nest locked.shells.default locked.shells; } else { });
      checks = default.verdicts // {
        inherit (default) evaluation;
      };
    };

  systems = fromNames forSystem (filter (system: elem system supported.${chosen}) config.systems);
  output = name: mapAttrs (_: outputs: outputs.${name}) systems;
in
{
  legacyPackages = output "legacyPackages";
  devShells = output "devShells";
  checks = output "checks";
}
