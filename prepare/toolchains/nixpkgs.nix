# The toolchain from nixpkgs, with our pinned Cython and chardet in place of its own.
{
  system,
  lock,
  nixpkgs,
}:
let
  pkgs = nixpkgs.legacyPackages.${system};
  inherit (pkgs) python3;

  fromWheel =
    wheel: attributes:
    let
      part = builtins.elemAt (builtins.match "([^-]+)-[^-]+-([^-]+)-([^-]+)-(.+)\\.whl" wheel.file);
    in
    python3.pkgs.buildPythonPackage (
      {
        pname = wheel.name;
        inherit (wheel) version;
        format = "wheel";
        src = pkgs.fetchPypi {
          pname = part 0;
          inherit (wheel) version sha256;
          format = "wheel";
          dist = part 1;
          python = part 1;
          abi = part 2;
          platform = part 3;
        };
      }
      // attributes
    );

  # Pure Python wheels: one hash serves every system.
  cython = fromWheel lock.cython { };
  chardet = fromWheel lock.chardet { };

  # nixpkgs lacks py-rattler, with which the command line fetches the locked toolchain.
  rattler = fromWheel (builtins.head (builtins.filter (wheel: wheel.name == "py-rattler") lock.cli.wheels)) {
    nativeBuildInputs = [ pkgs.autoPatchelfHook ];
    buildInputs = [ pkgs.stdenv.cc.cc.lib ];
  };

  # nixpkgs also lacks the detector of keep_language. It is built only for a step that asks for it.
  eldc = python3.pkgs.buildPythonPackage rec {
    pname = "eldc";
    version = "0.4.0";
    format = "pyproject";
    src = pkgs.fetchPypi {
      inherit pname version;
      sha256 = "889f7c2ce0719502684277583d4cf8495e4944a90908fb8bf0da02d0bc394c66";
    };
    nativeBuildInputs = [
      python3.pkgs.setuptools
      python3.pkgs.wheel
    ];
  };

  named = names: pkgs.lib.genAttrs names (name: python3.pkgs.${name});

  # Both are packages by name: `tools` those of the option `packages`, and `packages` those for Python.
  provider =
    tools: packages:
    let
      python = python3.withPackages (_: builtins.attrValues packages);
    in
    {
      name = "nixpkgs";
      versions = builtins.mapAttrs (_: package: package.version or "unknown") (tools // packages) // {
        python = python3.version;
        compiler = "${if pkgs.stdenv.cc.isClang then "clang" else "gcc"} ${pkgs.stdenv.cc.version}";
      };
      bash = "${pkgs.bash}/bin/bash";
      env = "${pkgs.coreutils}/bin/env";
      python = python.interpreter;
      cc = "${pkgs.stdenv.cc}/bin/cc";
      certificates = "${pkgs.cacert}/etc/ssl/certs/ca-bundle.crt";
      programs = [
        python
        (pkgs.lib.getBin pkgs.bash)
      ]
      ++ map pkgs.lib.getBin (builtins.attrValues tools)
      ++ [ pkgs.stdenv.cc ]
      ++ map (name: pkgs.lib.getBin pkgs.${name}) [
        "bzip2"
        "coreutils"
        "diffutils"
        "findutils"
        "gawk"
        "gnugrep"
        "gnused"
        "gnutar"
        "gzip"
        "unzip"
        "xz"
        "zstd"
      ];
      libraries = [ ];
      variables.TZDIR = "${pkgs.tzdata}/share/zoneinfo";
      downloads = null;

      withPackages =
        request:
        let
          take =
            option: requirements: available:
            import ./from-nixpkgs.nix {
              inherit option requirements available;
              inherit (request) owner;
            };
        in
        provider (take "packages" request.programs pkgs) (
          packages // take "pythonPackages" request.python ({ inherit eldc; } // python3.pkgs // packages)
        );
      compiler = provider { } { inherit cython; };
      withCommandLine = provider { } (
        packages
        // named (builtins.filter (name: name != "py-rattler") lock.cli.packages)
        // (if system == "x86_64-linux" then { py-rattler = rattler; } else { })
      );
    };
in
provider { } (named (lock.packages ++ lock.tests.packages) // { inherit cython chardet; })
