# flakemill's Python package, built by a toolchain.
{ runScript }:
let
  inherit (builtins)
    attrNames
    concatMap
    filter
    listToAttrs
    match
    readDir
    ;

  filesUnder =
    folder:
    let
      entries = readDir (../../core + "/${folder}");
      visit =
        name: if entries.${name} == "directory" then filesUnder "${folder}/${name}" else [ "${folder}/${name}" ];
    in
    # Only names that Python could import: an editor's backup or a cache is no input.
    concatMap visit (filter (name: match "[A-Za-z0-9_][A-Za-z0-9_.-]*" name != null) (attrNames entries));

  files = filesUnder "flakemill";
  matching = pattern: filter (file: match pattern file != null) files;

  # Names and contents alone, so that executable bits and empty folders change no store path.
  bundle =
    name: chosen:
    builtins.toFile name (
      builtins.toJSON (
        listToAttrs (
          map (file: {
            name = file;
            value = builtins.readFile (../../core + "/${file}");
          }) chosen
        )
      )
    );

  sources = matching ".*\\.(py|pyx|pxd|pxi|h|json)";
  stepSources = filter (file: match "flakemill/(cli|host)/.*" file == null) sources;
  cythonSources = matching ".*\\.(pyx|pxd|pxi|h)|flakemill/builder/cythonize\\.py";

  # Apart from the rest, so that editing Python compiles nothing.
  extensions = runScript "flakemill-extensions" "build_core.py" [
    "compile"
    (bundle "flakemill-cython.json" cythonSources)
  ];
in
{
  inherit extensions;
  core = runScript "flakemill-core" "build_core.py" [
    "install"
    (bundle "flakemill-core.json" stepSources)
    extensions
    "flakemill-cythonize=flakemill.builder.cythonize"
  ];
}
