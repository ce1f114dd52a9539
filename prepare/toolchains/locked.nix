# The toolchain for old Nix and closed networks: conda-forge packages and wheels, pinned in locked.json.
{ system, lock }:
let
  inherit (builtins) concatMap concatStringsSep filter;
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
  # A version may hold a `!`, which the name of a store path may not.
  fileOf = package: download (builtins.replaceStrings [ "!" ] [ "_" ] package.file) "flat" package.sha256;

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

  # A built part of the toolchain: the pinned packages that it is made of, and the layers that building it takes.
  layer = built: packages: helpers: { inherit built packages helpers; };

  installed =
    name: files:
    derivation {
      inherit name system;
      builder = "${programs}/bin/python";
      args = [
        "-B"
        (script "install_wheels.py")
      ]
      ++ files;
      # Nix passes a bare name as argv[0], so Python finds itself through PATH.
      PATH = "${programs}/bin";
      PYTHONHASHSEED = "0";
    };
  install = name: wheels: layer (installed name (map fileOf wheels)) wheels [ ];

  # What a script makes with the programs and Python packages of a `provider`.
  madeBy =
    tools: name: arguments:
    derivation (
      tools.variables
      // {
        inherit name system;
        builder = tools.python;
        args = [
          "-B"
          "-P"
        ]
        ++ arguments;
        PATH = concatStringsSep ":" (map (folder: "${folder}/bin") tools.programs);
        PYTHONPATH = concatStringsSep ":" tools.libraries;
        PYTHONHASHSEED = "0";
        PYTHONUTF8 = "1";
        SSL_CERT_FILE = tools.certificates;
        CC = tools.cc;
      }
    );

  installConda =
    packages:
    let
      installer = install "flakemill-conda-installer" (filter (wheel: wheel.name == "py-rattler") lock.cli.wheels);
      files = concatMap (package: [
        package.file
        (fileOf package)
      ]) packages;
      built = madeBy (provider [ ] [ installer ]) "flakemill-conda-packages" ([ (script "install_conda.py") ] ++ files);
    in
    layer built packages [ installer ];

  # Python packages without a wheel. Each is built beside the step's programs and wheels.
  installSources =
    tools: layers: sources:
    let
      buildToolsOf = source: unlessEmpty (install "flakemill-build-${source.name}") source.buildWith;
      wheelOf =
        source:
        madeBy (provider tools (buildToolsOf source ++ layers)) "flakemill-wheel-${source.name}" [
          (script "build_wheel.py")
          (builtins.toFile "standard_paths.py" (builtins.readFile ../../core/flakemill/builder/standard_paths.py))
          (fileOf source)
        ];
    in
    layer (installed "flakemill-source-packages" (map wheelOf sources)) sources (concatMap buildToolsOf sources);

  unlessEmpty = layerOf: packages: if packages == [ ] then [ ] else [ (layerOf packages) ];

  condaVersion =
    name: (builtins.head (filter (package: package.name == name) lock.conda.packages)).version;

  glibcVersion = condaVersion "sysroot_linux-64";

  isCython = wheel: wheel.name == "cython";
  cython = install "flakemill-cython" (filter isCython lock.wheels);
  packages = install "flakemill-packages" (filter (wheel: !isCython wheel) lock.wheels);
  tests = install "flakemill-test-packages" lock.tests.wheels;
  packagesOf = concatMap (layer: layer.packages);
  versionsOf = setOf (package: package.name) (package: package.version);

  # `tools` are layers from conda-forge, and `layers` those for Python. An earlier one hides what a later one has.
  provider =
    tools: layers:
    let
      folders = map (layer: layer.built) layers;
      withHelpers = concatMap (layer: [ layer ] ++ layer.helpers);
      located = package: package // { path = (fileOf package).outPath; };
      files = map located (builtins.attrValues (setOf (it: it.file) (it: it) (packagesOf (withHelpers (tools ++ layers)))));
      own = versionsOf (packagesOf layers) // {
        python = condaVersion "python";
        compiler = "gcc ${condaVersion "gcc_impl_linux-64"}";
      };
      described = built: needs: {
        derivation = built.drvPath;
        path = built.outPath;
        needs = map (file: file.outPath) needs;
      };
      labelOf = package: if own ? ${package.name} then "conda-forge/${package.name}" else package.name;
    in
    {
      name = "locked";
      versions = own // setOf labelOf (package: package.version) (packagesOf tools);
      bash = "${programs}/bin/bash";
      env = "${programs}/bin/env";
      python = "${programs}/bin/python";
      cc = "${programs}/bin/cc";
      certificates = "${programs}/ssl/cacert.pem";
      programs = map (layer: layer.built) tools ++ [ programs ] ++ folders;
      libraries = map (folder: "${folder}/site-packages") folders;
      variables = {
        TZDIR = "${programs}/share/zoneinfo";
        # This glibc predates the built-in C.UTF-8.
        LOCPATH = "${programs}/x86_64-conda-linux-gnu/sysroot/usr/lib64/locale";
      };

      withPackages =
        request:
        let
          pinned = import ./project-lock.nix request {
            inherit (lock) python;
            glibc = glibcVersion;
            versions = own;
          };
          added = unlessEmpty installConda pinned.programs;
          wheels = unlessEmpty (install "flakemill-python-packages") pinned.wheels ++ layers;
        in
        provider added (unlessEmpty (installSources added wheels) pinned.sources ++ wheels);
      compiler = provider [ ] [ cython ];
      withCommandLine = provider [ ] (layers ++ [ (install "flakemill-cli-packages" lock.cli.wheels) ]);

      # What `flakemill setup` needs to know. The command line may be of another revision.
      downloads = {
        format = 2;
        inherit (lock) python requirements;
        conda = lock.conda // {
          path = tree.outPath;
        };
        wheels = filter (file: !file ? subdir) files;
        programs = filter (file: file ? subdir) files;
        built = [
          (described programs [ tree ])
        ]
        ++ map (layer: described layer.built (map fileOf layer.packages)) (withHelpers (tools ++ layers));
      };
    };
in
provider [ ] [
  packages
  cython
  tests
]
