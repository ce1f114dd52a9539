# The folder above `root` that has a table's log, or null. A copy of `root` alone would bring deleted rows back.
root:
let
  inherit (builtins)
    any
    attrNames
    match
    pathExists
    readDir
    ;

  isIceberg =
    folder:
    pathExists (folder + "/metadata")
    && (readDir folder).metadata == "directory"
    && any (name: match ".*[.]metadata[.]json" name != null) (attrNames (readDir (folder + "/metadata")));
  hasLog =
    folder:
    isIceberg folder
    || any (log: pathExists (folder + "/${log}")) [
      "_delta_log"
      "_spark_metadata"
      ".hoodie"
    ];

  from =
    folder:
    if folder == dirOf folder || toString folder == builtins.storeDir then
      null
    else if hasLog folder then
      folder
    else
      from (dirOf folder);
in
from (dirOf root)
