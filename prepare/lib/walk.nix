# Goes through nodes and all that they need, and forces `visit node` for each after those of its `needs`.
# It is a loop, where Nix's own recursion would overflow its stack on a chain of a few hundred nodes.
# `onCycle` gets the nodes of a cycle, with the first repeated at the end.
{ visit, onCycle }:
nodes:
let
  inherit (builtins)
    elemAt
    foldl'
    length
    seq
    substring
    ;

  # Changing a set copies it, so the marks lie in a tree of small sets.
  placeOf =
    node:
    let
      digest = builtins.hashString "md5" node.owner;
    in
    {
      a = substring 0 1 digest;
      b = substring 1 1 digest;
      c = substring 2 1 digest;
    };
  markOf = marks: node: with placeOf node; marks.${a}.${b}.${c}.${node.owner} or null;
  marked =
    marks: node: mark:
    let
      with' =
        set: key: value:
        seq value (set // { ${key} = value; });
      inherit (placeOf node) a b c;
    in
    with' marks a (
      with' (marks.${a} or { }) b (
        with' (marks.${a}.${b} or { }) c (with' (marks.${a}.${b}.${c} or { }) node.owner mark)
      )
    );

  routeTo = frame: first: (if frame.node.owner == first.owner then [ ] else routeTo frame.below first) ++ [ frame.node ];

  # A frame has a node, how many of its needs have been looked at, and the frame that led to it.
  step =
    { frame, marks }:
    _:
    let
      need = elemAt frame.node.needs frame.seen;
      onward = frame // {
        seen = frame.seen + 1;
      };
      state = frame: marks: seq frame (seq marks { inherit frame marks; });
    in
    if frame.seen == length frame.node.needs then
      seq (visit frame.node) (state frame.below (marked marks frame.node "done"))
    else if markOf marks need == "done" then
      state onward marks
    else if markOf marks need == "open" then
      onCycle (routeTo frame need ++ [ need ])
    else
      state {
        node = need;
        seen = 0;
        below = onward;
      } (marked marks need "open");

  keyed = map (node: node // { key = node.owner; });
  reached = builtins.genericClosure {
    startSet = keyed nodes;
    operator = node: keyed node.needs;
  };
  steps = foldl' (sum: node: sum + length node.needs + 1) (length nodes) reached;
  start = {
    frame = {
      node.needs = nodes;
      seen = 0;
    };
    marks = { };
  };
in
# The answer is every node that was reached.
seq (foldl' step start (builtins.genList (_: null) steps)) reached
