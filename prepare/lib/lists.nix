# Dividing lists. nixpkgs' lib is not always there to be had.
let
  inherit (builtins) elemAt genList length;
in
rec {
  # `a` divided by `b`, rounded up.
  ceiling = a: b: (a + b - 1) / b;

  withIndex = function: items: genList (at: function at (elemAt items at)) (length items);

  # Where each of `count` nearly equal parts of `total` begins, and then `total`.
  cuts = count: total: genList (at: total * at / count) (count + 1);

  inGroups =
    count: items:
    let
      edge = elemAt (cuts count (length items));
    in
    genList (group: genList (at: elemAt items (edge group + at)) (edge (group + 1) - edge group)) count;
}
