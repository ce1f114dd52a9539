# `configurations`: the entries of a dataset or a training, and the entry of each input that they read.
# What has no configurations, and reads nothing that has any, has the one entry "".
{
  # The same for every dataset, by name.
  datasets,
  name,
  owner,
  # Where its `configurations` are written, and their value.
  option,
  configurations,
  # Each { where; text; } names a dataset that it reads, as "NAME" or "NAME.ENTRY".
  references,
}:
let
  inherit (builtins)
    attrNames
    elem
    filter
    head
    ;
  text = import ../lib/text.nix;

  parsed = text.nameAndEntry;
  datasetOf =
    reference:
    let
      wanted = (parsed reference.text).name;
    in
    datasets.${wanted}
      or (text.fail reference.where "there is no dataset `${wanted}`. ${text.suggest wanted (attrNames datasets)}");

  picksOne =
    reference:
    let
      other = datasetOf reference;
      inherit (parsed reference.text) entry;
    in
    if entry == "" || elem entry other.entries then
      entry != ""
    else if other.entries == [ "" ] then
      text.fail reference.where "`${other.name}` has no entries. Write \"${other.name}\"."
    else
      text.fail reference.where "`${other.name}` has no entry `${entry}`. ${text.suggest entry other.entries}";

  followed = filter (other: other.entries != [ "" ]) (map datasetOf (filter (it: !picksOne it) references));

  entries =
    if configurations != { } then
      attrNames configurations
    else if followed != [ ] then
      (head followed).entries
    else
      [ "" ];

  unlike = filter (other: other.entries != entries) followed;
  conflict =
    other:
    text.fail owner "reads `${other.name}`, which has the entries ${text.list other.entries}, but ${
      if configurations != { } then "`${option}.configurations`" else "`${(head followed).name}`"
    } has ${text.list entries}. Pick one of them, as in \"${other.name}.${head other.entries}\", or give both the same entries.";
in
{
  inherit name owner;
  needs = map datasetOf references;
  entries = if unlike == [ ] then entries else conflict (head unlike);

  # `reads` gives the { name; entry; } that a reference stands for in this entry.
  describe =
    entry:
    let
      suffix = separator: if entry == "" then "" else separator + entry;
    in
    {
      name = name + suffix ".";
      owner = owner + suffix ".";
      storeName = name + suffix "-";
      configuration = configurations.${entry} or null;
      reads =
        reference:
        let
          it = parsed reference;
        in
        if it.entry == "" && datasets.${it.name}.entries != [ "" ] then it // { inherit entry; } else it;
    };
}
