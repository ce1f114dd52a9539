# rules.toml, as Nix applies it.
let
  rules = fromTOML (builtins.readFile ./rules.toml);
  inherit (import ../lib/text.nix) lowerCase;
in
{
  inherit (rules) ignored;
  holdsSecret = url: builtins.any (rule: builtins.match ".*(${rule}).*" (lowerCase url) != null) rules.secrets;
  isHttp = url: builtins.match "https?://.+" (lowerCase url) != null;
}
