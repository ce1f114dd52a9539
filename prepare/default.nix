# mkFlake: checks the options, then makes a flake's outputs for each system.
{ nixpkgs }:
arguments:
let
  inherit (builtins)
    elem
    filter
    listToAttrs
    mapAttrs
    ;
  config = (import ./options).check arguments;
  inherit (import ./lib/nesting.nix) nest;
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
  packageLock =
    if position == null then
      (import ./lib/text.nix).fail "pythonPackages" "the project's folder cannot be told from these options. Write them out in the call of mkFlake."
    else
      rootAbove (dirOf (/. + position.file)) + "/flakemill.lock.json";
  stored = builtins.match "(${builtins.storeDir}/[^/]+).*" (position.file or "");

  forSystem =
    system:
    let
      buildWith =
        toolchain: localSources:
        import ./steps/graph.nix {
          inherit config localSources packageLock;
          environment =
            if elem system supported.${toolchain} then
              import ./toolchains/environment.nix { inherit system toolchain nixpkgs; }
            else
              (import ./lib/text.nix).fail "toolchain" "\"${toolchain}\" is not available on ${system}. Use the other one.";
        };
      default = buildWith chosen { };
      locked = buildWith "locked" { };
    in
    {
      legacyPackages = default.results // {
        locked = locked.results;
        _flakemill = import ./plan.nix {
          inherit config resolve buildWith;
          flake = if stored == null then null else builtins.unsafeDiscardStringContext (builtins.head stored);
        };
      };
      devShells =
        default.shells
        // (if elem system supported.locked then { locked = nest locked.shells.default locked.shells; } else { });
      checks.evaluation = default.evaluation;
    };

  systems = listToAttrs (
    map (system: {
      name = system;
      value = forSystem system;
    }) (filter (system: elem system supported.${chosen}) config.systems)
  );
  output = name: mapAttrs (_: outputs: outputs.${name}) systems;
in
{
  legacyPackages = output "legacyPackages";
  devShells = output "devShells";
  checks = output "checks";
}
