# What steps run in: a toolchain, and flakemill's core built with it.
# A provider in toolchains/ names the programs. Everything here is the same for both.
{
  system,
  toolchain,
  nixpkgs ? null,
}:
let
  inherit (builtins) concatStringsSep;

  script = import ./script.nix;
  lock = import ./lock.nix;

  base =
    if toolchain == "locked" then
      import ./locked.nix { inherit system lock; }
    else
      import ./nixpkgs.nix { inherit system lock nixpkgs; };

  variablesOf =
    provider: packages:
    provider.variables
    // {
      PATH = concatStringsSep ":" (map (package: "${package}/bin") (packages ++ provider.programs));
      PYTHONPATH = concatStringsSep ":" (map (package: "${package}/site-packages") packages ++ provider.libraries);
      CC = provider.cc;
      FLAKEMILL_CYTHON_VERSION = lock.cython.version;
      # Root, or the owner of a private store, could otherwise write into the store.
      PYTHONDONTWRITEBYTECODE = "1";
      PYTHONNOUSERSITE = "1";
    };

  # The variables travel as arguments of `env`, as __structuredAttrs keeps attributes out of the environment.
  runPython =
    provider: packages: attributes: arguments:
    let
      variables = variablesOf provider packages // {
        PYTHONHASHSEED = "0";
        PYTHONUTF8 = "1";
      };
    in
    derivation (
      attributes
      // {
        inherit system;
        builder = provider.env;
        args =
          map (name: "${name}=${variables.${name}}") (builtins.attrNames variables)
          ++ [
            provider.python
            "-P"
          ]
          ++ arguments;
      }
    );

  runScript =
    provider: packages: name: file: arguments:
    runPython provider packages { inherit name; } ([ (script file) ] ++ arguments);

  parts = import ./core.nix {
    compile = name: runScript base.compiler [ ] name "compile_core.py";
    install = name: runScript base [ ] name "install_core.py";
  };
  inherit (parts) core extensions;

  # The part of this repository whose paths match `pattern`.
  part =
    name: pattern:
    builtins.path {
      inherit name;
      path = ../../.;
      filter =
        path: _:
        let
          relative = builtins.substring (builtins.stringLength (toString ../../.) + 1) (-1) path;
        in
        builtins.match pattern relative != null && baseNameOf path != "__pycache__";
    };

  testSource = part "flakemill-tests" "pyproject\\.toml|tests(/conftest\\.py|/(unit|support|fixtures)(/.*)?)?";

  project = builtins.fromTOML (builtins.readFile ../../pyproject.toml);
  librarySource = part "flakemill-library" "(${concatStringsSep "|" project.tool.flakemill.library})(/.*)?";

  environment = provider: {
    inherit (provider)
      name
      versions
      bash
      certificates
      downloads
      ;
    inherit core extensions;

    # `lock` is where the project's flakemill.lock.json would lie. The core is not built again.
    withPackages =
      {
        pythonPackages,
        packages,
        lock,
        owner,
      }:
      environment (
        provider.withPackages {
          inherit lock owner;
          python = import ./requirements.nix owner "pythonPackages" pythonPackages;
          programs = import ./requirements.nix owner "packages" packages;
        }
      );

    # The `flakemill` command, for `nix run`.
    cli =
      runScript base.withCommandLine [ ] "flakemill" "build_cli.py" (
        [
          librarySource
          base.bash
          base.certificates
        ]
        ++ builtins.attrValues extensions
      )
      // {
        meta.mainProgram = "flakemill";
        inherit (base.withCommandLine) downloads;
      };

    # A derivation that a module builds. flakemill.builder.attributes hands it the attributes.
    run =
      { module, ... }@attributes:
      runPython provider [ (parts.packageFor module) ] (attributes // { __structuredAttrs = true; }) [
        "-m"
        module
      ];

    # `nix develop` wants bash as the builder and `outputs` spelt out, and swaps `args` for its own script.
    shell =
      attributes:
      derivation (
        variablesOf provider [ core ]
        // attributes
        // {
          inherit system;
          builder = provider.bash;
          args = [
            "-c"
            ": > $out"
          ];
          outputs = [ "out" ];
        }
      );

    closure = [ core ] ++ provider.programs;

    unitTests = runScript provider [ parts.whole ] "flakemill-unit-tests" "run_tests.py" [ testSource ];
  };
in
environment base
