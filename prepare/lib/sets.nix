# Making attribute sets of lists. nixpkgs' lib is not always there to be had.
rec {
  # An attribute for each item. Of two with one name, the first counts.
  setOf =
    nameOf: valueOf: items:
    builtins.listToAttrs (
      map (item: {
        name = nameOf item;
        value = valueOf item;
      }) items
    );

  fromNames = setOf (name: name);
}
