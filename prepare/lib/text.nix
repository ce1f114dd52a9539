# String helpers for messages. nixpkgs' lib is not always there to be had.
let
  inherit (builtins)
    concatStringsSep
    elemAt
    foldl'
    genList
    head
    length
    replaceStrings
    sort
    stringLength
    substring
    ;

  characters = text: genList (i: substring i 1 text) (stringLength text);
  lowerCase = replaceStrings (characters "ABCDEFGHIJKLMNOPQRSTUVWXYZ") (
    characters "abcdefghijklmnopqrstuvwxyz"
  );
  least = a: b: if a < b then a else b;
  last = list: elemAt list (length list - 1);

  # Levenshtein's distance, a row of the table at a time.
  distance =
    a: b:
    let
      nextRow =
        above: letter:
        foldl' (
          row: i:
          row
          ++ [
            (least (least (last row) (elemAt above (i + 1)) + 1) (
              elemAt above i + (if substring i 1 b == letter then 0 else 1)
            ))
          ]
        ) [ (head above + 1) ] (genList (i: i) (stringLength b));
    in
    last (foldl' nextRow (genList (i: i) (stringLength b + 1)) (characters a));
in
rec {
  inherit lowerCase;

  list = concatStringsSep ", ";

  # What lies between the matches of `pattern`.
  splitAt = pattern: text: builtins.filter builtins.isString (builtins.split pattern text);

  # The parts of "NAME" or "NAME.ENTRY".
  nameAndEntry =
    text:
    let
      parts = builtins.match "([^.]*)\\.?(.*)" text;
    in
    {
      name = head parts;
      entry = elemAt parts 1;
    };

  # A numbered shard's id.
  idOfNumber = number: substring (stringLength (toString number)) 5 "00000${toString number}";

  fail = where: problem: throw "flakemill: ${where}: ${problem}";

  # A sentence that offers the nearest of `known`, or all of them if none is near.
  suggest =
    name: known:
    let
      score = other: {
        name = other;
        distance = distance (lowerCase (substring 0 60 name)) (lowerCase other);
      };
      nearest = head (sort (a: b: a.distance < b.distance) (map score known));
      longer = if stringLength name > stringLength nearest.name then name else nearest.name;
    in
    if known == [ ] then
      "None is declared."
    else if nearest.distance * 3 <= stringLength longer * 2 then
      "Did you mean `${nearest.name}`?"
    else
      "Choose from: ${list known}.";

  # A path as its author knows it, without the store path that the repository was copied to.
  inRepository =
    path:
    let
      # In a private store, old Nix puts that store's folder in front.
      inside = builtins.match ".*${builtins.storeDir}/[^/]+/?(.*)" (toString path);
    in
    builtins.unsafeDiscardStringContext (
      if inside == null then
        toString path
      else if head inside == "" then
        "."
      else
        head inside
    );
}
