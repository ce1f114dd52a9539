# What a source needs to know about its URL.
url:
let
  inherit (builtins)
    concatStringsSep
    elemAt
    genList
    head
    isString
    match
    replaceStrings
    split
    stringLength
    substring
    ;

  letters = text: genList (index: substring index 1 text) (stringLength text);
  lower = replaceStrings (letters "ABCDEFGHIJKLMNOPQRSTUVWXYZ") (letters "abcdefghijklmnopqrstuvwxyz");

  # Nix cannot make a byte from a number, but its JSON parser can make a character.
  number = hex: (fromTOML "n = 0x${hex}").n;
  hexDigit = value: substring value 1 "0123456789abcdef";
  mod = a: b: a - a / b * b;
  escape =
    unit:
    "\\u"
    + concatStringsSep "" (
      map (place: hexDigit (mod (unit / place) 16)) [
        4096
        256
        16
        1
      ]
    );
  character =
    encoded:
    let
      bytes = map number (builtins.tail (builtins.filter isString (split "%" encoded)));
      leadingBits = elemAt [ 128 32 16 8 ] (builtins.length bytes - 1);
      point = builtins.foldl' (sum: byte: sum * 64 + mod byte 64) (mod (head bytes) leadingBits) (
        builtins.tail bytes
      );
      surrogates = escape (55296 + (point - 65536) / 1024) + escape (56320 + mod point 1024);
      unfit = point < 32 || point == 47 || (point >= 55296 && point < 57344) || point > 1114111;
    in
    if unfit then
      encoded
    else
      builtins.fromJSON ''"${if point < 65536 then escape point else surrogates}"'';

  hex = "[0-9a-fA-F]";
  more = "%[89abAB]${hex}";
  utf8 = "(%[0-7]${hex}|%[cdCD]${hex}${more}|%[eE]${hex}${more}${more}|%[fF][0-4]${more}${more}${more})";
  decode =
    text:
    concatStringsSep "" (
      map (piece: if isString piece then piece else character (head piece)) (split utf8 text)
    );

  lastSegment = match "[^/]*//[^?#]*/([^/?#]+)/*([?#].*)?" url;
  name = if lastSegment == null then "" else decode (head lastSegment);

  # The same rule as in core/flakemill/cli/commands/pin.py.
  credentials = "[a-z]+://[^/?#]*@.*|.*[?&]([a-z_-]*(token|signature|password|secret|api[_-]?key)|sig)=.*";
in
{
  isHttp = match "https?://.+" (lower url) != null;
  hasCredentials = match credentials (lower url) != null;
  file = if match "[.]*" name == null then name else "download";
}
