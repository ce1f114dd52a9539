# The one spelling of a Python package's or an extra's name.
name:
builtins.concatStringsSep "-" (
  builtins.filter builtins.isString (builtins.split "[-_.]+" ((import ../lib/text.nix).lowerCase name))
)
