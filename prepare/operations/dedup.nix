# The option `dedup`, for whole documents and for lines.
let
  inherit (builtins) elemAt;
  inherit (import ../lib/lists.nix)
    ceiling
    cuts
    inGroups
    withIndex
    ;
  types = import ../options/types.nix;

  # A record meets the first that shares a band of its signature, fetches that one's signature, and compares.
  documents =
    {
      count,
      perShard,
      exchange,
      filters,
      ...
    }:
    let
      signed = perShard "signatures" { call = "documents.sign"; };
      # Signatures are small, so a task takes those of eight shards even if that leaves few tasks.
      tasks = ceiling count 8;
      groups = inGroups tasks (withIndex (number: folder: { inherit number folder; }) signed);
      bands = exchange {
        phase = "bands";
        senders = map (signed: {
          inherit signed count;
          call = "documents.send_bands";
        }) groups;
        edges = cuts tasks tasks;
      };
      pairs = exchange {
        phase = "pairs";
        senders = map (parts: {
          inherit parts;
          call = "documents.send_pairs";
        }) bands.parts;
        edges = cuts tasks count;
      };
      originals = exchange {
        phase = "originals";
        senders = withIndex (at: parts: {
          inherit parts count;
          signed = elemAt groups at;
          call = "documents.send_originals";
        }) pairs.parts;
        edges = cuts count count;
      };
    in
    {
      earlier = signed ++ bands.tasks ++ pairs.tasks ++ originals.tasks;
      shards = filters (number: {
        parts = elemAt originals.parts number;
        signed = elemAt signed number;
        call = "documents.keep_first";
      });
    };

  # Equal lines meet, and those that are too common go back to their shards.
  lines =
    {
      count,
      bundles,
      tasksFor,
      exchange,
      filters,
      ...
    }:
    let
      hashes = exchange {
        phase = "lines";
        senders = map (shards: {
          inherit shards count;
          call = "lines.send_hashes";
        }) bundles;
        edges = cuts (tasksFor count) (tasksFor count);
      };
      repeated = exchange {
        phase = "repeats";
        senders = map (parts: {
          inherit parts;
          call = "lines.send_repeated";
        }) hashes.parts;
        edges = cuts count count;
      };
    in
    {
      earlier = hashes.tasks ++ repeated.tasks;
      shards = filters (number: {
        parts = elemAt repeated.parts number;
        call = "lines.remove";
      });
    };
in
rec {
  description = "the source without its [near duplicates](curation.md#near-duplicates) or its [repeated lines](../guides/across-shards.md#repeated-lines), across all its files or shards. Write `{ }` for the defaults.";

  options = {
    key = {
      type = types.string;
      default = "text";
      description = "The field that holds each record's text.";
    };
    unit = {
      type = types.oneOf [
        "document"
        "line"
      ];
      default = "document";
      description = "What is compared and removed.";
    };
    threshold = {
      type = types.share;
      default = 0.8;
      description = "For documents: how similar two texts must be for the later one to go. With `1`, they must be exactly equal.";
    };
    maxCopies = {
      type = types.satisfying "a whole number from 1" (value: builtins.isInt value && value >= 1);
      default = 6;
      description = "For lines: one that is in more documents than this is removed from all of them.";
    };
  };

  checked =
    where: settings:
    let
      other = if settings.unit == "line" then "threshold" else "maxCopies";
    in
    if settings.${other} == options.${other}.default then
      removeAttrs settings [ other ]
    else
      (import ../lib/text.nix).fail "${where}.${other}" "does not go with `unit = \"${settings.unit}\"`. Remove it, or change `unit`.";

  phases = phases: { unit, ... }: (if unit == "line" then lines else documents) phases;
}
