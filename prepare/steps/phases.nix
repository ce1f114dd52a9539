# What a sharded step is made of: phases that run once for each shard, once for each range of keys, or once.
# `prepare` is one phase, and each file in ../operations puts several together. A phase's attributes name
# the function of flakemill.corpus that it is to `call`, which gets them all.
{
  environment,
  name,
  owner,
  # step.nix for the options, whose `env` has an operation's settings.
  step,
  # The source's shards in order, as step.nix takes them.
  runs,
  # Whether an operation's phases are one derivation. See together.nix.
  isTogether ? false,
  fanOut ? 40,
}:
let
  inherit (builtins) elemAt genList length;
  inherit (import ../lib/lists.nix) ceiling inGroups withIndex;
  inherit (import ../lib/text.nix) idOfNumber;

  inputOf = import ./shard-input.nix;
  together = import ./together.nix;

  labelledBy =
    run: suffix: label: attributes:
    run (
      {
        name = "${name}-${suffix}";
        inherit (step.spec) option;
        settings = step.spec.env;
      }
      // attributes
      // {
        module = "flakemill.corpus";
      }
    )
    // {
      label = "${owner}, ${label}";
    };

  labelled = labelledBy (if isTogether then together.planned else environment.run);

  task =
    phase: number: count:
    labelled "${phase}-${toString (number + 1)}" "${phase}, part ${toString (number + 1)} of ${toString count}";

  asShard =
    id: made:
    made
    // {
      inherit id;
      makesShards = [ id ];
    };
in
rec {
  count = length runs;

  # A process takes up to eight shards, which spares it starts and the store paths, as long as eight share the work.
  tasksFor = shards: if shards > 64 then ceiling shards 8 else if shards > 8 then 8 else shards;

  # The source's shards with their numbers, in a list for each task.
  bundles = inGroups (tasksFor count) (withIndex (number: run: inputOf run // { inherit number; }) runs);

  once = phase: labelled phase phase;

  perRange = phase: each: withIndex (number: task phase number (length each)) each;

  # It depends on its own shard alone, so it stays cached when others change.
  perShard =
    phase: attributes:
    map (
      run:
      labelledBy environment.run "${phase}-${run.id}" "${phase} of shard ${run.id}" (attributes // { shard = inputOf run; })
    ) runs;

  exchange = import ./exchange.nix {
    inherit task;
    fanOut = if isTogether then together.mostShards else fanOut;
  };

  # The result's shards, each a step on one of the source's.
  steps = map (run: asShard run.id (step.derivationOf run // { label = "${owner}, shard ${run.id}"; })) runs;

  # Such steps with a function in place of commands, and the attributes that `attributesOf` gives for each number.
  filters =
    attributesOf:
    withIndex (
      number: run:
      asShard run.id (
        labelled "shard-${run.id}" "shard ${run.id}" (
          step.attributesOf run
          // attributesOf number
          // {
            inherit number count;
            isStep = true;
          }
        )
      )
    ) runs;

  # An operation's `earlier` derivations and `shards`, from those that its phases describe.
  finished =
    made: if isTogether then together.joined (labelledBy environment.run "shard" "all shards") step.spec made else made;

  # The result's shards as the outputs of a task for each range, which makes those between two of `edges`.
  newShards =
    edges: each:
    builtins.concatLists (
      withIndex (
        range: attributes:
        let
          first = elemAt edges range;
          stop = elemAt edges (range + 1);
          ids = genList (at: idOfNumber (first + at)) (stop - first);
          span = if stop - first == 1 then "shard ${elemAt ids 0}" else "shards ${elemAt ids 0} to ${elemAt ids (stop - first - 1)}";
          made = labelled "shard" span (
            attributes
            // {
              inherit (step) spec;
              inherit ids first;
              outputs = ids;
            }
          );
        in
        map (
          id:
          made.${id}
          // {
            inherit id;
            inherit (made) label;
            makesShards = ids;
          }
        ) ids
      ) each
    );
}
