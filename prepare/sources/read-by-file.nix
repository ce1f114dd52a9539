# Marks the nodes of a plan whose source is only ever read a file at a time, with `isReadByFile`.
# Naming the whole of such a local source would copy it a second time, and all again after any change.
{ nodes, targets }:
let
  inherit (builtins) concatMap elem filter;

  keyed = map (node: node // { key = node.owner; });
  hasStep = node: node.options != null;
  splitsSource = node: node.options.shards or null == "files" && node.source.parts or null != null;

  isList = node: node.source ? members;

  isSplitBy =
    node: other:
    (if isList node then node.source.members ? ${other.name} else splitsSource node && other.name == node.src.from or "")
    && other.source.parts or null != null
    && !elem other.name node.options.copyDatasets or [ ];
  readWholeBy = node: filter (other: !isSplitBy node other) node.needs;

  whole = builtins.groupBy (node: node.owner) (
    builtins.genericClosure {
      startSet = keyed (targets ++ concatMap readWholeBy (filter hasStep nodes));
      operator = node: if hasStep node then [ ] else keyed (readWholeBy node);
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
