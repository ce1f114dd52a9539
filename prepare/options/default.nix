# Every option of mkFlake, declared once. Validation and docs/reference/options.md both come from here.
let
  inherit (builtins) match pathExists;
  types = import ./types.nix;
  source = import ./src.nix;
  operations = import ../operations;

  inherit (types) name optional;

  # `datasets.NAME` is a derivation, and its entries stand beside that derivation's own attributes.
  entryName = types.refine name (
    value:
    if builtins.elem value (import ../lib/nesting.nix).reserved then
      "Nix has its own use for `${value}` here. Choose another name."
    else
      null
  );

  isData =
    value:
    if builtins.isList value then
      builtins.all isData value
    else if builtins.isAttrs value then
      !value ? outPath && builtins.all isData (builtins.attrValues value)
    else if builtins.isFloat value then
      value - value == 0 # neither infinite nor NaN
    else
      !builtins.isFunction value && !builtins.isPath value;

  packages = description: {
    type = types.listOf "strings" types.string;
    default = [ ];
    inherit description;
  };

  directory = types.refine types.path (
    path:
    if pathExists (path + "/flake.nix") then
      "is the flake's root, so editing any file would rebuild the dataset. Move the scripts to a folder of their own, such as ./datasets/NAME."
    else if (builtins.readDir (dirOf path)).${baseNameOf path} != "directory" then
      "must be a folder. Name the folder that holds the scripts."
    else
      null
  );

  dropEntry = types.refine types.string (
    entry:
    if match "/.*|~/.*|(.*/)?\\.\\.(/.*)?" entry != null then
      "`${entry}` points outside the working directory. Have the commands write there, and give a relative path without `..`."
    else if entry == "" then
      "holds an empty entry. Remove it, or write \".\" to keep everything that the commands made."
    else
      null
  );

  variable = types.refine types.string (
    key:
    if match "[A-Za-z_][A-Za-z0-9_]*" key == null then
      "`${key}` cannot name a variable. Use letters, digits and `_`."
    else if key == "PYTHONPATH" then
      "`PYTHONPATH` is set by flakemill. Name your folders in the step's `pythonPath`."
    else if match "dataset|shard|shards|PATH|(NIX|FLAKEMILL)_.*" key != null then
      "`${key}` is set by flakemill. Choose another name."
    else
      null
  );

  gpu = types.refine (types.matching "\"CPU\", \"any\" or a system feature such as \"cuda\"" "[A-Za-z0-9_-]{1,20}") (
    value:
    if value != "CPU" && value != "any" && match "[Cc][Pp][Uu]|[Aa][Nn][Yy]" value != null then
      "`${value}` would name a system feature. Write \"CPU\" or \"any\"."
    else
      null
  );

  gpuOrNull = types.converted gpu (_: value: if value == "CPU" then null else value);

  shardCount = types.satisfying "\"files\" or a number from 1 to 99999" (value: value == "files" || types.isShardCount value);

  step = {
    directoryPath = optional directory "The folder of scripts, in a copy of which the commands start. Git must track its files, and it cannot be the flake's root.";
    pythonPath = {
      type = types.listOf "folders" directory;
      default = [ ];
      description = "Folders of the flake that the scripts can import from, so that several steps share a module.";
    };
    commands = {
      type = types.string;
      example = ''"python clean.py"'';
      description = "The Bash commands to run. They have no network, stop at the first failure, and find the source in the folder `$dataset`.";
    };
    drop = {
      type = types.notEmpty "Name what to keep, or write [ \".\" ]." (types.listOf "strings" dropEntry);
      example = ''[ "corpus.pkl" ]'';
      description = "The files, folders or globs to **keep** in the result. `\".\"` keeps everything that the commands made.";
    };
    allowEmpty = {
      type = types.bool;
      default = false;
      description = "Accept a result with no rows from commands that read no record of their source. That is otherwise an error, as a wrong glob is the usual cause.";
    };
    env = {
      type = types.attrsOf "strings" variable (
        types.satisfying "a string (put a number in quotes)" builtins.isString
      );
      default = { };
      description = "Environment variables for the commands. They are stored in the manifest, so put no secret here.";
    };
    GPU = optional gpuOrNull "With `null` or `\"CPU\"` the step sees no GPU. With `\"any\"` it uses one if the machine has one, and gets the same store path either way. With `\"cuda\"` or another name, it builds only on machines that have that Nix system feature.";
    copyDatasets = {
      type = types.listOf "names" types.reference;
      default = [ ];
      description = "Other datasets, which the commands can read at `inputs/NAME`. They are linked and not copied. `\"NAME.ENTRY\"` reads one entry, at `inputs/NAME.ENTRY`.";
    };
    packages = packages "[Programs](../guides/toolchains.md#more-programs) for this step alone, such as `\"jq\"`, so that adding one rebuilds no other step.";
    pythonPackages = packages "Further Python packages for this step alone, so that adding one rebuilds no other step.";
    shards = optional shardCount "Runs the step in [parts](../guides/pipelines.md#shards) that are cached one by one. `\"files\"` gives one for each file of the source, or for each shard of `src.from`. A number gives that many.";
    configurations = {
      type = types.attrsOf "configurations" entryName (
        types.satisfying "an attribute set that JSON can hold" (value: builtins.isAttrs value && isData value)
      );
      default = { };
      description = "Each [entry](../guides/configurations.md) is built on its own as `NAME.ENTRY`, with its settings in `config.json`. What reads the dataset gets the same entries.";
    };
  };

  fields = description: {
    type = types.listOf "fields" (types.matching "a field's name" ".+");
    default = [ ];
    inherit description;
  };

  checks = {
    minRows = optional (types.satisfying "a whole number that is not negative" (
      value: builtins.isInt value && value >= 0
    )) "The fewest rows that it may have, in all splits together.";
    maxDropped = optional (types.satisfying "a number from 0 to 1, with up to six decimals" (
      value: value == 0 || types.isShare value
    )) "The largest share of the records it reads that its step may drop.";
    filled = fields "Every record has a value in each of these that is not null, NaN, blank or empty.";
    unique = fields "In each of these, no two records have the same value.";
    disjoint = optional types.string "A field whose values no two splits share.";
    commands = optional types.string "Bash commands for any other check, which fails if they do. They find the whole result in `$dataset`, and have the packages of its step.";
    inherit (step) directoryPath;
  };

  dataset = {
    src = optional source.type "Where the data comes from: a file or folder in the flake, or one of the forms below.";
    prepare = optional (types.record step) "The step that makes the dataset. Without it, the dataset is its source.";
    checks = optional (types.refine (types.record checks) (
      value: if value.directoryPath != null && value.commands == null then "has `directoryPath`, and no `commands` to run there. Add them." else null
    )) "What [must hold](../guides/checks.md) of the result. They change no store path.";
    license = optional types.string "The data's licence, for dataset cards. Use the Hub's identifier where there is one, such as `\"cc-by-4.0\"`. It changes no store path.";
    description = optional types.string "A few sentences of plain text about the data, for dataset cards. It changes no store path.";
  }
  // operations.options;

  flake = {
    toolchain = {
      type = types.oneOf [
        "auto"
        "locked"
        "nixpkgs"
      ];
      default = "auto";
      description = "What provides Python and the compiler. `\"auto\"` is `\"nixpkgs\"` from Nix 2.18 and `\"locked\"` before it. The two give different store paths, so a team should name one.";
    };
    systems = {
      type = types.listOf "systems" (types.matching "a system, such as \"x86_64-linux\"" "[a-z0-9_]+-[a-z]+");
      default = (import ../toolchains/systems.nix).nixpkgs;
      description = "The systems to make outputs for. Those that the toolchain lacks are left out.";
    };
    datasets = {
      type = types.attrsOf "datasets" name (
        types.strict (
          types.refine (types.record dataset) (
            value:
            let
              steps = operations.namedIn value ++ (if value.prepare == null then [ ] else [ "prepare" ]);
              first = builtins.head steps;
            in
            if builtins.length steps > 1 then
              "has both `${first}` and `${builtins.elemAt steps 1}`. Make them two datasets, of which one names the other in `src.from`."
            else if operations.namedIn value != [ ] && value.src == null then
              "has `${first}`, and no `src` to take records from. Add one, such as `src.from = \"clean\";`."
            else if value.src == null && value.prepare == null then
              "needs `src`, `prepare` or both."
            else if steps == [ ] && value.checks.maxDropped or null != null then
              "has `checks.maxDropped`, and no step that could drop a record. Move it to the dataset that has."
            else
              null
          )
        )
      );
      default = { };
      description = "The datasets, by name. `nix build .#datasets.NAME` builds one.";
    };
    trainings = {
      type = types.attrsOf "trainings" name (types.strict (types.record step));
      default = { };
      description = "Steps that use datasets, by name. `nix build .#trainings.NAME` builds one.";
    };
    packages = packages "[Programs](../guides/toolchains.md#more-programs) for all steps and the shell, such as `\"ffmpeg\"`.";
    pythonPackages = packages "Further Python packages for all steps and the shell, such as `\"scipy>=1.14\"`.";
  };
in
{
  inherit
    flake
    dataset
    step
    checks
    ;
  sources = source.forms;
  check = (types.record flake).check "mkFlake";
}
