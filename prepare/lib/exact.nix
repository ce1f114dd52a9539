# Data in a form whose floats survive toJSON, which in older versions of Nix keeps six digits and
# turns 1.0 into 1. A float becomes a whole number and a power of two; flakemill.builder.exact undoes it.
let
  inherit (builtins)
    floor
    isAttrs
    isFloat
    isList
    mapAttrs
    ;

  # Doubling and halving lose nothing. From 2^53 on, every float is even.
  scaled =
    value: exponent:
    if value >= 9007199254740992.0 then
      scaled (value / 2) (exponent + 1)
    else if floor value != value then
      scaled (value * 2) (exponent - 1)
    else
      "${toString (floor value)} ${toString exponent}";

  isNegative = value: builtins.substring 0 1 (toString value) == "-"; # true of -0.0 too

  exact =
    value:
    if isFloat value then
      { "flakemill:float" = if isNegative value then "-${scaled (0 - value) 0}" else scaled value 0; }
    else if isList value then
      map exact value
    else if isAttrs value then
      mapAttrs (_: exact) value
    else
      value;
in
exact
