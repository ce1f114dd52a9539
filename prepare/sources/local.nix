# A file or a folder as a source. Its store path depends on what it holds, not on where it lies.
{
  fail,
  gather,
  storeName,
}:
root:
let
  inherit (builtins)
    any
    attrNames
    concatMap
    listToAttrs
    mapAttrs
    pathExists
    readDir
    ;

  inherit (import ./rules.nix) ignored;

  # Only "/." tells a link to a folder from a link to a file, and old Nix drops it in pure mode.
  leadsToFolder = path: pathExists "${toString path}/.";
  isLinkedFolder = path: !leadsToFolder ./local.nix && leadsToFolder path;

  visit =
    linked: name: path: type:
    if type == "directory" || (type == "symlink" && isLinkedFolder path) then
      walk (linked || type == "symlink") "${name}/" path
    else if type == "unknown" then
      fail "${toString path} is not a file, a folder or a link. Move it out of the source."
    else
      [
        {
          inherit name;
          value = {
            inherit path;
            linked = linked || type == "symlink";
          };
        }
      ];

  walk =
    linked: prefix: folder:
    let
      types = removeAttrs (readDir folder) ignored;
    in
    concatMap (name: visit linked (prefix + name) (folder + "/${name}") types.${name}) (attrNames types);

  rootName = builtins.unsafeDiscardStringContext (baseNameOf root);
  rootType =
    if builtins ? readFileType then
      builtins.readFileType root
    else if toString (dirOf root) == builtins.storeDir then # which pure mode may not list
      "directory"
    else
      (readDir (dirOf root)).${rootName};
  isFolder = rootType == "directory" || (rootType == "symlink" && isLinkedFolder root);

  enclosingTable = import ./enclosing-table.nix root;

  found =
    if isFolder then walk (rootType == "symlink") "" root else visit false rootName root rootType;

  # A flat copy reads through a link, which would dangle in the store. But Nix hashes it twice.
  copies = mapAttrs (
    name: file:
    builtins.path {
      inherit (file) path;
      name = "source-${storeName (baseNameOf name)}";
      recursive = !file.linked;
    }
  ) (listToAttrs found);

  # Links are left out, to be copied one by one.
  wholeCopy = builtins.path {
    name = "source";
    path = if isFolder then root else dirOf root;
    filter =
      path: type:
      if isFolder then
        !builtins.elem (baseNameOf path) ignored
        && type != "symlink"
        && (type != "directory" || walk false "" path != [ ])
      else
        baseNameOf path == rootName;
  };

  # One copy of the folder, so that a single link does not cost a store path for every file.
  withLinks = gather (mapAttrs (name: file: if file.linked then copies.${name} else "${wholeCopy}/${name}") (
    listToAttrs found
  )) [ ];
in
if !pathExists root then
  fail "${toString root} does not exist. If it is in a Git repository, `git add` it."
else if isFolder && enclosingTable != null then
  fail "${toString root} lies in the table ${toString enclosingTable}, whose log says which rows are current. Make all of the table the source."
else if found == [ ] then
  fail "the folder ${toString root} holds no files. If they are in a Git repository, `git add` them."
else
  rec {
    content = if any (file: file.value.linked) found then null else wholeCopy;
    folder = if content == null then withLinks else content;
    linkedParts = gather copies [ ];
    pin = {
      form = "local";
    }
    // (if isFolder then { } else { file = rootName; });
    downloads = [ ];
    parts = mapAttrs (name: copy: rec {
      links.${name} = copy;
      folder = gather links [ ];
      content = copy;
      pin = {
        form = "local";
        file = name;
      };
    }) copies;
  }
