# The types of options. A type has a `name` for people, and `check where value`, which returns
# the value with its defaults filled in, or throws a message that starts with `where`.
let
  inherit (builtins)
    attrNames
    elem
    filter
    head
    isAttrs
    isList
    isPath
    isString
    mapAttrs
    match
    toJSON
    typeOf
    ;
  text = import ../lib/text.nix;
  inherit (text) fail;

  describe =
    value:
    {
      string = "the string ${toJSON value}";
      int = "the number ${toJSON value}";
      float = "the number ${toJSON value}";
      bool = toJSON value;
      null = "null";
      path = "the path ./${text.inRepository value}";
      list = "a list";
      set = "an attribute set";
      lambda = "a function";
    }
    .${typeOf value};

  within = where: name: if where == "mkFlake" then name else "${where}.${name}";
in
rec {
  mismatch =
    where: name: value:
    fail where "must be ${name}, but it is ${describe value}.";

  satisfying = name: accepts: {
    inherit name;
    check = where: value: if accepts value then value else mismatch where name value;
  };

  # The type, with `convert where value` applied to what its own check returns.
  converted = type: convert: type // { check = where: value: convert where (type.check where value); };

  # `complain` returns what is wrong with a value of the right type, or null.
  refine =
    type: complain:
    converted type (
      where: value:
      let
        problem = complain value;
      in
      if problem == null then value else fail where problem
    );

  bool = satisfying "true or false" builtins.isBool;
  string = satisfying "a string" isString;
  matching = name: pattern: satisfying name (value: isString value && match pattern value != null);
  oneOf = values: satisfying "one of ${text.list (map toJSON values)}" (value: elem value values);

  isShardCount = value: builtins.isInt value && value >= 1 && value <= 99999;

  # Nix prints six decimals.
  isShare =
    value:
    (builtins.isFloat value || builtins.isInt value)
    && value > 0
    && value <= 1
    && builtins.fromJSON (toString value) == value;
  share = satisfying "a number above 0 and at most 1, with up to six decimals" isShare;

  name = refine string (
    value:
    if match "[A-Za-z0-9_-]{1,100}" value == null then
      "`${value}` cannot be a name. Use up to 100 letters, digits, `_` and `-`."
    else
      null
  );

  reference = refine string (
    value:
    if match "[A-Za-z0-9_-]{1,100}(\\.[A-Za-z0-9_-]{1,100})?" value == null then
      "`${value}` cannot be a name. Use up to 100 letters, digits, `_` and `-`, as in \"NAME\" or \"NAME.ENTRY\"."
    else
      null
  );

  notEmpty = advice: type: refine type (value: if value == [ ] || value == { } then "is empty. ${advice}" else null);

  # An option that is null unless it is given.
  optional = type: description: {
    inherit description;
    type = type // {
      check = where: value: if value == null then null else type.check where value;
    };
    default = null;
  };

  path = rec {
    name = "a path";
    check =
      where: value:
      if isString value then
        fail where "must be a path, but it is in quotes. Write it bare, as in ./data, or as ./. + \"/my data\" if it holds a space or a non-ASCII letter."
      else if !isPath value then
        mismatch where name value
      else if !builtins.pathExists value then
        fail where "`${text.inRepository value}` does not exist, or Git does not track it. Check the spelling, or run `git add` on it."
      else
        value;
  };

  listOf = plural: type: rec {
    name = "a list of ${plural}";
    check =
      where: value:
      if isList value then
        map (type.check where) value
      else if isString value then
        fail where "must be ${name}. Put it in brackets: [ ${toJSON value} ]."
      else
        mismatch where name value;
  };

  attrsOf = plural: keys: type: rec {
    name = "an attribute set of ${plural}";
    check =
      where: value:
      if isAttrs value then
        mapAttrs (key: item: builtins.seq (keys.check where key) (type.check (within where key) item)) value
      else
        mismatch where name value;
  };

  # An option is { type; description; default or example; }. Without a default it is required.
  record = options: rec {
    name = "an attribute set";
    check =
      where: value:
      let
        unknown = filter (key: !options ? ${key}) (attrNames value);
        checkOption =
          key: option:
          if value ? ${key} then
            option.type.check (within where key) value.${key}
          else if option ? default then
            option.default
          else
            fail (within where key) "is missing. ${option.whenMissing or "Add it, as in `${key} = ${option.example};`."}";
      in
      if !isAttrs value then
        mismatch where name value
      else if unknown != [ ] then
        fail (within where (head unknown)) "there is no such option. ${text.suggest (head unknown) (attrNames options)}"
      else
        mapAttrs checkOption options;
  };

  # Checks every part of the value as soon as any is used.
  strict = type: converted type (_: value: builtins.deepSeq value value);
}
