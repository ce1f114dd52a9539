# The derivations of one exchange; flakemill.corpus.exchange moves the rows.
# A sender has an output for each receiver, so that a receiver depends on its own part alone. With more than
# `fanOut` receivers, it has one for each group of them, and relays divide those further. So the store paths
# grow with the senders times `fanOut` times a logarithm: about 90,000 for 10,000 shards.
{
  # As in phases.nix.
  task,
  fanOut,
}:
{
  phase,
  # The attributes of each sender, in the source's order.
  senders,
  # The keys are cut into as many equal ranges as the last of these says. A receiver takes those from one to the next.
  edges,
}:
let
  inherit (builtins)
    concatMap
    elemAt
    genList
    length
    ;
  inherit (import ../lib/lists.nix)
    ceiling
    cuts
    inGroups
    withIndex
    ;

  units = elemAt edges (length edges - 1);

  # For the receivers from `first` to before `stop`.
  route =
    phase: first: stop: senders:
    let
      count = stop - first;
      wanted = if count <= fanOut then count else ceiling count fanOut;
      fan = if wanted > fanOut then fanOut else wanted;
      groups = map (cut: first + cut) (cuts fan count);
      outputs = genList (at: "part${toString at}") fan;
      sent = withIndex (
        number: attributes:
        task phase number (length senders) (
          attributes
          // {
            inherit outputs units;
            edges = map (elemAt edges) groups;
          }
        )
      ) senders;

      onward = withIndex (
        at: output:
        let
          from = elemAt groups at;
          to = elemAt groups (at + 1);
          parts = map (sender: sender.${output}) sent;
          relay = parts: {
            inherit parts;
            call = "exchange.relay";
          };
        in
        if to - from == 1 then
          {
            tasks = [ ];
            parts = [ parts ];
          }
        else
          route "${phase}-relay${toString (at + 1)}" from to (map relay (inGroups (ceiling (length parts) fan) parts))
      ) outputs;
    in
    {
      tasks = sent ++ concatMap (it: it.tasks) onward;
      # For each receiver, its store paths in the senders' order.
      parts = concatMap (it: it.parts) onward;
    };
in
route phase 0 (length edges - 1) senders
