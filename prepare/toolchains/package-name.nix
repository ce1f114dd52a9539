# The one spelling of a Python package's or an extra's name.
let
  inherit (import ../lib/text.nix) lowerCase splitAt;
in
name: builtins.concatStringsSep "-" (splitAt "[-_.]+" (lowerCase name))
