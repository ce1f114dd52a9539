# Whether a step runs pytest, or imports one of the `wheels` that come with it. Other steps go without them.
wheels: options:
let
  inherit (builtins) any attrNames match;

  names = builtins.concatStringsSep "|" (map (wheel: wheel.name) wheels);
  inText = text: builtins.tail (builtins.split "pytest|(import( +[A-Za-z_.]+,)*|from) +(${names})" text) != [ ];

  inFolder =
    folder:
    let
      entries = builtins.readDir folder;
      inEntry =
        name:
        if entries.${name} == "directory" then
          inFolder (folder + "/${name}")
        else
          entries.${name} == "regular"
          && match ".*[.](py|pyx|sh)" name != null
          && inText (builtins.readFile (folder + "/${name}"));
    in
    any inEntry (attrNames entries);
in
inText options.commands
|| any (folder: folder != null && inFolder folder) ([ options.directoryPath ] ++ options.pythonPath or [ ])
