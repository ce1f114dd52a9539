# Marks the nodes of a plan whose source is only ever read a file at a time, with `isReadByFile`.
# Naming the whole of such a local source would copy it a second time, and all again after any change.
{ nodes, targets }:
let
  inherit (builtins) concatMap elem filter;

  keyed = map (node: node // { key = node.owner; });
  hasStep = node: node.options != null;
  splitsSource = node: node.options.shards or null == "files" && node.source.parts or null != null;

  isSplitBy =
    node: other:
    splitsSource node
    && other.owner == "datasets.${node.src.from or ""}"
    && !elem node.src.from node.options.copyDatasets;
  readWholeBy = node: filter (other: !isSplitBy node other) node.needs;

  whole = builtins.groupBy (node: node.owner) (
    builtins.genericClosure {
      startSet = keyed (targets ++ concatMap readWholeBy (filter hasStep nodes));
      operator = node: if hasStep node then [ ] else keyed node.needs;
    }
  );
in
map (
  node:
  if hasStep node || whole ? ${node.owner} then
    node // { isReadByFile = splitsSource node; }
  else
    node
    // {
      isReadByFile = true;
      result = if node.source.linkedParts == null then node.result else node.source.linkedParts;
    }
) nodes
