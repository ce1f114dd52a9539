# The part of nixpkgs that the provider uses, with the same argument lists, made of the locked toolchain.
{ library }:
let
  system = "x86_64-linux";
  lock = import (library + "/prepare/toolchains/lock.nix");
  locked = import (library + "/prepare/toolchains/locked.nix") { inherit system lock; };
  programs = builtins.head locked.programs;
  wheels = [
    lock.cython
    lock.chardet
  ]
  ++ lock.cli.wheels;

  genAttrs =
    names: value:
    builtins.listToAttrs (
      map (name: {
        inherit name;
        value = value name;
      }) names
    );

  withPackages =
    choose:
    let
      python = derivation {
        inherit system programs;
        name = "python3-env";
        builder = locked.bash;
        PATH = "${programs}/bin";
        libraries = locked.libraries;
        chosen = map (package: package.src or package.version) (choose null);
        # A virtual environment, so that the packages come with the interpreter as they do in nixpkgs.
        args = [
          "-ec"
          "python -B -m venv --without-pip $out; cd $out/lib/*/site-packages; printf '%s\\n' $libraries > all.pth"
        ];
      };
    in
    python // { interpreter = "${python}/bin/python"; };
in
{
  legacyPackages.${system} =
    genAttrs [
      "autoPatchelfHook"
      "bash"
      "bzip2"
      "cacert"
      "coreutils"
      "diffutils"
      "findutils"
      "gawk"
      "gnugrep"
      "gnused"
      "gnutar"
      "gzip"
      "jq"
      "tzdata"
      "unzip"
      "xz"
      "zstd"
    ] (_: programs)
    // {
      lib = {
        inherit genAttrs;
        getBin = package: package;
      };
      stdenv.cc = programs // {
        cc.lib = programs;
        isClang = false;
        version = "0-stand-in";
      };
      fetchPypi =
        {
          pname,
          version,
          sha256,
          format ? "setuptools",
          dist ? null,
          python ? null,
          abi ? "none",
          platform ? "any",
        }:
        assert dist == python;
        assert
          format == "setuptools"
          || builtins.elem "${pname}-${version}-${python}-${abi}-${platform}.whl" (map (wheel: wheel.file) wheels);
        sha256;
      python3 = {
        inherit withPackages;
        version = locked.versions.python;
        pkgs = builtins.mapAttrs (_: version: { inherit version; }) locked.withCommandLine.versions // {
          cython.version = "not the pinned one";
          buildPythonPackage =
            {
              pname,
              version,
              format,
              src,
              nativeBuildInputs ? [ ],
              buildInputs ? [ ],
            }@package:
            package;
        };
      };
    };
}
