# A derivation with others inside it, so that both `.#a` and `.#a.b` name something.
rec {
  # What Nix itself reads from a derivation.
  reserved = [
    "drvPath"
    "meta"
    "name"
    "out"
    "outPath"
    "outputName"
    "outputs"
    "system"
    "type"
  ];

  nest =
    outer: inner:
    removeAttrs inner reserved
    // {
      inherit (outer)
        drvPath
        name
        outPath
        system
        ;
      type = "derivation";
      outputName = "out";
    };
}
