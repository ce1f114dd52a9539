# What a sharded step is made of: phases that run once for each shard, once for each range of keys, or once.
# `prepare` is one phase, and each file in ../operations puts several together.
{
  environment,
  name,
  owner,
  options,
  # The source's shards in order, as step.nix takes them.
  runs,
  # step.nix for these options.
  stepWith,
}:
rec {
  inherit runs;

  # A list of steps. Without a `phase`, they make the result's shards.
  perShard =
    {
      phase ? null,
      commands ? options.commands,
      variables ? _: { },
    }:
    let
      step = stepWith (options // { inherit commands; });
    in
    map (
      run:
      step.derivationOf (
        run
        // {
          name = if phase == null then run.name else "${name}-${phase}-${run.id}";
          variables = run.variables // variables run;
        }
      )
      // {
        inherit (run) id;
        label = "${owner}, ${if phase == null then "" else "${phase} of "}shard ${run.id}";
        makesShards = if phase == null then [ run.id ] else [ ];
      }
    ) runs;

  # `attributes` name the Python `module` that gets them.
  once =
    phase: attributes:
    environment.run ({ inherit phase; name = "${name}-${phase}"; } // attributes) // { label = "${owner}, ${phase}"; };

  perRange =
    phase: count: attributesOf:
    builtins.genList (
      range:
      once phase (attributesOf range // { name = "${name}-${phase}-${toString (range + 1)}"; })
      // {
        label = "${owner}, ${phase}, part ${toString (range + 1)} of ${toString count}";
      }
    ) count;
}
