# The toolchain for old Nix and closed networks: conda-forge packages and wheels, pinned in locked.json.
{ system, lock }:
let
  inherit (import ../lib/sets.nix) setOf;
  script = import ./script.nix;

  # `flakemill setup` adds these paths to the store. Without them there is no program to print an error
  # with, so the message stands where Nix expects the name of one.
  download =
    name: outputHashMode: outputHash:
    derivation {
      inherit
        name
        system
        outputHash
        outputHashMode
        ;
      outputHashAlgo = "sha256";
      builder = "builtin:Part of the locked toolchain is not in this Nix store. Run `flakemill setup` to fetch it.";
      preferLocalBuild = true;
    };

  tree = download lock.conda.name "recursive" lock.conda.hash;
  wheelFile = wheel: download wheel.file "flat" wheel.sha256;

  glibc = "${tree}/x86_64-conda-linux-gnu/sysroot/lib64";
  loader = "${glibc}/ld-linux-x86-64.so.2";
  libraryPath = "${glibc}:${tree}/lib";

  programs = derivation {
    inherit system;
    name = "flakemill-programs";
    builder = loader;
    args = [
      "--library-path"
      libraryPath
      "${tree}/bin/python"
      "-B"
      (script "bootstrap.py")
      tree
      loader
      libraryPath
    ];
    PYTHONHASHSEED = "0";
  };

  # A built part of the toolchain, with the downloads that building it takes.
  layer = built: wheels: {
    inherit built wheels;
    needs = map (wheel: (wheelFile wheel).outPath) wheels;
  };

  install =
    name: wheels:
    layer (derivation {
      inherit name system;
      builder = "${programs}/bin/python";
      args = [
        "-B"
        (script "install_wheels.py")
      ]
      ++ map wheelFile wheels;
      # Nix passes a bare name as argv[0], so Python finds itself through PATH.
      PATH = "${programs}/bin";
      PYTHONHASHSEED = "0";
    }) wheels;

  condaVersion =
    name: (builtins.head (builtins.filter (package: package.name == name) lock.conda.packages)).version;

  isCython = wheel: wheel.name == "cython";
  cython = install "flakemill-cython" (builtins.filter isCython lock.wheels);
  packages = install "flakemill-packages" (builtins.filter (wheel: !isCython wheel) lock.wheels);
  tests = install "flakemill-test-packages" lock.tests.wheels;
  wheelsOf = builtins.concatMap (layer: layer.wheels);
  versionsOf = setOf (wheel: wheel.name) (wheel: wheel.version);

  # An earlier layer hides the packages of a later one.
  provider =
    layers:
    let
      folders = map (layer: layer.built) layers;
      withTests = builtins.filter (layer: layer.built.name != tests.built.name) layers ++ [ tests ];
    in
    {
      name = "locked";
      versions = versionsOf (wheelsOf layers) // {
        python = condaVersion "python";
        compiler = "gcc ${condaVersion "gcc_impl_linux-64"}";
      };
      bash = "${programs}/bin/bash";
      env = "${programs}/bin/env";
      python = "${programs}/bin/python";
      cc = "${programs}/bin/cc";
      certificates = "${programs}/ssl/cacert.pem";
      programs = [ programs ] ++ folders;
      libraries = map (folder: "${folder}/site-packages") folders;
      variables = {
        TZDIR = "${programs}/share/zoneinfo";
        # This glibc predates the built-in C.UTF-8.
        LOCPATH = "${programs}/x86_64-conda-linux-gnu/sysroot/usr/lib64/locale";
      };

      withPackages =
        request:
        let
          entry = import ./project-lock.nix request lock.python (versionsOf (lock.wheels ++ lock.tests.wheels));
          needsTests = builtins.any (wheel: entry.provided ? ${wheel.name}) lock.tests.wheels;
        in
        provider (
          (if entry.wheels == [ ] then [ ] else [ (install "flakemill-python-packages" entry.wheels) ])
          ++ (if needsTests then withTests else layers)
        );
      withTests = provider withTests;
      compiler = provider [ cython ];
      withCommandLine = provider (layers ++ [ (install "flakemill-cli-packages" lock.cli.wheels) ]);

      # What `flakemill setup` needs to know. The command line may be of another revision.
      downloads = {
        format = 1;
        inherit (lock) python requirements;
        conda = lock.conda // {
          path = tree.outPath;
        };
        wheels = builtins.attrValues (
          setOf (wheel: wheel.file) (wheel: wheel // { path = (wheelFile wheel).outPath; }) (wheelsOf withTests)
        );
        built = map (layer: {
          derivation = layer.built.drvPath;
          path = layer.built.outPath;
          inherit (layer) needs;
        }) ([ (layer programs [ ] // { needs = [ tree.outPath ]; }) ] ++ withTests);
      };
    };
in
provider [
  packages
  cython
]
