# flakemill's Python package, in the parts that derivations are made of.
{ compile, install }:
let
  inherit (builtins)
    any
    attrNames
    concatMap
    elem
    elemAt
    filter
    head
    isList
    match
    readDir
    replaceStrings
    split
    ;
  inherit (import ../lib/sets.nix) fromNames;

  # The public API and builder/. Besides these, a step has the modules of the root package.
  stepFolders = "_native|builder|corpus|curation|formats|loading|records|results|tokenizers|tokens";
  sharedNative = "flakemill/_native";

  read = file: builtins.readFile (../../core + "/${file}");
  matching = pattern: filter (file: match pattern file != null);

  filesUnder =
    folder:
    let
      entries = readDir (../../core + "/${folder}");
      visit =
        name: if entries.${name} == "directory" then filesUnder "${folder}/${name}" else [ "${folder}/${name}" ];
    in
    # Only names that Python could import: an editor's backup or a cache is no input.
    concatMap visit (matching "[A-Za-z0-9_][A-Za-z0-9_.-]*" (attrNames entries));

  files = matching ".*\\.(py|pyx|pxd|pxi|h|json|sh)" (filesUnder "flakemill");

  # Names and contents alone, so that executable bits and empty folders change no store path.
  bundle = name: chosen: builtins.toFile "${name}.json" (builtins.toJSON (fromNames read chosen));

  nativeFolders = chosen: map dirOf (matching ".*\\.pyx" chosen);

  extensions = fromNames (
    folder:
    let
      name = replaceStrings [ "/" ] [ "-" ] folder + "-compiled";
      sources = "${folder}/[^/]+\\.(pyx|pxd|pxi|h)|${sharedNative}/[^/]+\\.(pxd|pxi|h)";
    in
    compile name [ (bundle name (matching "${sources}|flakemill/builder/cythonize\\.py" files)) ]
  ) (nativeFolders files);

  package =
    name: chosen:
    install name (
      [ (bundle name chosen) ] ++ builtins.attrValues (fromNames (folder: extensions.${folder}) (nativeFolders chosen))
    );

  fileOf =
    module:
    filter (file: elem file files) (
      map (ending: replaceStrings [ "." ] [ "/" ] module + ending) [
        ".py"
        ".pyx"
        "/__init__.py"
      ]
    );

  importedBy =
    file:
    let
      found = pattern: text: filter isList (split pattern text);
      statements = found "\n *from (flakemill[a-z0-9_.]*) c?import ([(][^)]*|[^\n]*)" (read file);
      origin =
        module: name: if fileOf "${module}.${name}" == [ ] then fileOf module else fileOf "${module}.${name}";
      origins =
        statement:
        concatMap (name: origin (head statement) (head name)) (found "([A-Za-z0-9_]+)( as [a-z_]+)?" (elemAt statement 1));
    in
    concatMap origins statements;

  # A module, all that it takes with `from flakemill... import`, and the data files beside them.
  needsOf =
    module:
    let
      keyed = map (key: { inherit key; });
      code = map (item: item.key) (
        builtins.genericClosure {
          startSet = keyed (fileOf module);
          operator = item: keyed (importedBy item.key);
        }
      );
    in
    code ++ filter (data: any (file: dirOf file == dirOf data) code) (matching ".*\\.json" files);

  core = package "flakemill-core" (matching "flakemill/([^/]+|(${stepFolders})/.*)" files);

  # An edit to the Hub client must not move an unpacked source, and with it all that is made of that source.
  fetchers = fromNames (module: package "flakemill-fetch" (needsOf module)) (
    map (file: replaceStrings [ "/" ".py" ] [ "." "" ] file) (matching "flakemill/fetch/.*\\.py" files)
  );
in
{
  inherit core extensions;
  whole = package "flakemill-whole" files;
  packageFor = module: fetchers.${module} or core;
}
