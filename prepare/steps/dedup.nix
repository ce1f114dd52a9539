# The option `dedup`: a sharded step that filters, and the stages that tell it which records are copies.
# flakemill.corpus.dedup does the work.
let
  inherit (builtins)
    attrNames
    genList
    length
    mapAttrs
    ;
  inherit (import ../lib/sets.nix) setOf;

  command = stage: "python -m flakemill.corpus.dedup.shard ${stage}";

  # A part goes through its keys in rounds of a fixed size, so their number only spreads the work.
  shardsForAPart = 4;
  mostParts = 14 * 16;

  renamed = name: set: setOf name (key: set.${key}) (attrNames set);
in
{
  # What stands in place of `prepare`.
  optionsFor =
    { key, threshold }:
    source:
    mapAttrs (_: option: option.default or null) (import ../options).step
    // {
      isDedup = true;
      commands = command "filter";
      drop = [ "." ];
      env = {
        inherit key;
        threshold = builtins.head (builtins.match "(.*[^0.])\\.?0*" (toString threshold));
      };
      shards = if source.parts != null || source.shards or null != null then "files" else 1;
    };

  # `runs` are the step's shards, and `stepWith options` is step.nix for other options.
  expand =
    {
      environment,
      name,
      options,
      source,
      runs,
      stepWith,
    }:
    let
      withVariables = run: variables: run // { variables = run.variables // variables; };
      stage =
        stage: suffix: attributes:
        environment.run (
          attributes
          // {
            inherit stage;
            name = "${name}-${stage}${suffix}";
            module = "flakemill.corpus.dedup.matching";
          }
        );

      signer = stepWith (options // { commands = command "sign"; });
      signed = mapAttrs (
        id: run:
        signer.derivationOf (
          withVariables run { FLAKEMILL_PLACE = if source.shards or null == null then "" else "shards/${id}/"; }
          // {
            name = "${name}-sign-${id}";
          }
        )
      ) runs;

      # This stage and `collect` stand between the others so that the graph's edges grow with the shards alone.
      index = stage "index" "" {
        inherit signed;
        preferLocalBuild = true;
      };

      wanted = (length (attrNames runs) + shardsForAPart - 1) / shardsForAPart;
      parts = if wanted > mostParts then mostParts else wanted;
      numberOf = part: toString (part + 1);
      matched = setOf numberOf (
        part:
        stage "match" "-${numberOf part}" {
          inherit index part parts;
          inherit (options.env) threshold;
        }
      ) (genList (part: part) parts);

      matches = stage "collect" "" {
        inherit index;
        matched = builtins.attrValues matched;
      };
    in
    {
      runs = mapAttrs (
        id: run:
        withVariables run {
          FLAKEMILL_MATCHES = "${matches}";
          FLAKEMILL_SHARD = id;
        }
      ) runs;

      stages =
        renamed (id: "signatures of shard ${id}") signed
        // renamed (part: "matches, part ${part} of ${toString parts}") matched
        // {
          "index of signatures" = index;
          "all matches" = matches;
        };
    };
}
