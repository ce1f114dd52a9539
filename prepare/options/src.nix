# The forms of `src`. Checking tags a source with its `form`, as sources/default.nix expects.
let
  inherit (builtins)
    attrNames
    elem
    filter
    head
    isAttrs
    isPath
    isString
    match
    ;
  text = import ../lib/text.nix;
  types = import ./types.nix;
  inherit (types) optional;

  sha256 = types.matching "a SHA-256 hash (`sha256-…` or 64 hex digits)" "(sha256-[A-Za-z0-9+/]{43}=|[0-9a-f]{64})?";

  repository = types.matching "a repository's name, such as \"stanfordnlp/snli\"" "([A-Za-z0-9_.-]+/)?[A-Za-z0-9_.-]+";

  fileName = types.refine types.string (
    name:
    if match "(.*/)?\\.{0,2}(/.*)?" name != null then
      "`${name}` is not a file's path inside the source. Write it as `flakemill pin` prints it."
    else
      null
  );

  fileHashes = types.notEmpty "`flakemill pin` prints the list." (types.attrsOf "hashes" fileName sha256);

  globs = types.notEmpty "Remove it to fetch every file." (types.listOf "globs" types.string);

  names = types.refine (types.notEmpty "Name the datasets to read." (types.listOf "names" types.reference)) (
    value:
    let
      counted = builtins.groupBy (name: name) value;
      twice = filter (name: builtins.length counted.${name} > 1) value;
    in
    if twice == [ ] then null else "names `${head twice}` twice, which would double its records. To repeat them, use `mix` in a step."
  );

  location = types.string // {
    check =
      where: value:
      if isPath value then
        text.fail where "must be in quotes, or Nix would copy the whole folder."
      else if match "/.*|[A-Za-z][A-Za-z0-9+]*://.+" (types.string.check where value) == null then
        text.fail where "must be an absolute folder, or a URL such as s3://bucket/prefix. `flakemill pin LOCATION` prints the block to paste."
      else if (import ../sources/rules.nix).holdsSecret value then
        text.fail where "holds credentials, which would be published in the Nix store. Take them out: the driver finds yours as its own tools do."
      else
        value;
  };

  # A flake can read nothing outside itself, and Nix's own message for that offers --impure.
  # In a private store, old Nix puts that store's folder before a path.
  isOutside =
    path: !builtins ? currentSystem && match ".*${builtins.storeDir}/.*" (toString path) == null;

  hashOption = description: {
    type = sha256;
    inherit description;
    whenMissing = "`flakemill pin` prints the block to paste. Or write `hash = \"\";` and the build will tell you the hash.";
  };

  repositoryOptions = {
    dataset = optional repository "A dataset repository on the Hugging Face Hub.";
    model = optional repository "A model repository, in place of `dataset`.";
  };

  forms = {
    hub = repositoryOptions // {
      hash = hashOption "The NAR hash of the repository's files at their own paths, with nothing added.";
      rev = {
        type = types.matching "a commit, a tag or a branch" ".+";
        default = "main";
        description = "The revision. Prefer a commit: a branch moves, and the hash then stops matching.";
      };
      include = optional globs "Fetch only the files that match one of these.";
    };

    files = repositoryOptions // {
      rev = {
        type = forms.hub.rev.type;
        whenMissing = "`flakemill pin --files` prints the block to paste, with its commit.";
        description = "The commit.";
      };
      files = {
        type = {
          name = "an attribute set of hashes, or the path of a JSON file";
          check =
            where: value:
            fileHashes.check where (
              if isPath value then builtins.fromJSON (builtins.readFile (types.path.check where value)) else value
            );
        };
        description = "Each file's path and SHA-256. Files are fetched one by one, so a large source resumes and shards.";
      };
      size = optional (types.satisfying "a number of bytes" builtins.isInt) "The files' bytes in all. It decides how [operations across shards](../guides/across-shards.md#what-it-costs) divide their work, and never what they make.";
    };

    location = {
      location = {
        type = location;
        example = ''"s3://bucket/crawl"'';
        description = "An absolute folder, or a URL that fsspec opens. Moving the files changes no store path.";
      };
      files = forms.files.files // {
        whenMissing = "`flakemill pin LOCATION` prints the block to paste.";
        description = "Each file's path below `location`, and its SHA-256.";
      };
      inherit (forms.files) size;
    };

    from.from = {
      type = {
        name = "a name, or a list of names";
        check = where: value: (if builtins.isList value then names else types.reference).check where value;
      };
      description = "Another dataset, whose result is the source. If both are sharded, each shard reads one shard of it alone. A list stands for all shards of those datasets, in that order. `\"NAME.ENTRY\"` reads one entry.";
    };

    url = {
      url = {
        type = types.string;
        example = ''"https://example.org/corpus.zip"'';
        description = "What to download, over HTTP or HTTPS.";
      };
      hash = hashOption "The SHA-256 of the downloaded file, also with `unpack`.";
      unpack = {
        type = types.bool;
        default = false;
        description = "Unpack the archive, and use its content.";
      };
    };
  };

  formOf =
    value:
    if value ? from then
      "from"
    else if value ? url then
      "url"
    else if value ? location then
      "location"
    else if value ? files then
      "files"
    else
      "hub";

  withRepository =
    where: src:
    if (src.dataset == null) == (src.model == null) then
      text.fail where "needs exactly one of `dataset`, `model`, `url`, `location` and `from`."
    else
      removeAttrs src (attrNames repositoryOptions)
      // {
        repoType = if src.dataset != null then "dataset" else "model";
        repo = if src.dataset != null then src.dataset else src.model;
      };

  checkSet =
    where: value:
    let
      form = formOf value;
      known = attrNames (builtins.foldl' (all: options: all // options) { } (builtins.attrValues forms));
      # Looked for across the forms, since the misspelt name may be the one that selects the form.
      unknown = filter (key: !elem key known) (attrNames value);
      misplaced = filter (key: !forms.${form} ? ${key}) (attrNames value);
      src = (types.record forms.${form}).check where value // {
        inherit form;
      };
    in
    if unknown != [ ] then
      text.fail "${where}.${head unknown}" "there is no such option. ${text.suggest (head unknown) known}"
    else if misplaced != [ ] then
      text.fail "${where}.${head misplaced}" "does not belong in this form of `src`, which takes ${
        text.list (attrNames forms.${form})
      }. Remove it."
    else if src ? dataset then
      withRepository where src
    else
      src;
in
{
  inherit forms;

  type = rec {
    name = "a path, or an attribute set";
    check =
      where: value:
      if isPath value && isOutside value then
        text.fail where "${toString value} lies outside the flake. For data that is not in Git, paste the block that `flakemill pin ${toString value}` prints."
      else if isPath value then
        {
          form = "local";
          path = types.path.check where value;
        }
      else if isAttrs value then
        checkSet where value
      else if isString value then
        text.fail where "cannot be a string. Write a path without quotes, as in ./data, or paste the block that `flakemill pin` prints for a repository, a URL, a bucket or a folder outside Git."
      else
        types.mismatch where name value;
  };
}
