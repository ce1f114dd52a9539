# Turns a validated `src` into:
#   folder     what `$dataset` names
#   pin        what the manifest records
#   downloads  the fixed-output derivations, described so that the host can fetch them instead
#   content    null, or Nix's copy of a local source, whose hash completes the pin
#   parts      null, or for each file its own { folder, pin, content }, and the `links` that make that folder
#   linkedParts  null, or for a local source a folder like `folder` that links to the parts, and so copies nothing more
#   isSmall    whether one machine is known to hold it
#   checks     derivations that whatever gathers the parts must depend on (`folder` already does)
{ environment }:
{ owner, src }:
let
  inherit (builtins)
    attrValues
    concatStringsSep
    mapAttrs
    match
    stringLength
    substring
    ;

  inherit (import ../lib/text.nix) splitAt;
  fail = (import ../lib/text.nix).fail "${owner}.src";
  rules = import ./rules.nix;

  # The end of `text`, in the letters that a store path allows. It keeps a file's extension, for
  # readers that follow links.
  storeName =
    text:
    let
      plain = concatStringsSep "_" (splitAt "[^A-Za-z0-9+._-]+" text);
      excess = stringLength plain - 80;
    in
    (if excess > 0 then substring excess 80 plain else plain)
    + (if match ".*[.]drv" plain == null then "" else "_");

  run =
    name: job: attributes:
    environment.run (
      {
        inherit name job;
        module = "flakemill.fetch.source_folder";
        preferLocalBuild = true;
      }
      // attributes
    );

  gather =
    files: checks:
    run "source" {
      kind = "gather";
      inherit files checks;
    } { };

  # Data is opaque, even where it spells a store path. From 2.13 to 2.17 Nix refuses this attribute
  # unless an experimental feature is on; before that it ignores it.
  opaque =
    if match "2[.]1[3-7]([^0-9].*)?" builtins.nixVersion == null then
      { unsafeDiscardReferences.out = true; }
    else
      { };

  networkVariables = [
    "http_proxy"
    "https_proxy"
    "all_proxy"
    "no_proxy"
    "HTTP_PROXY"
    "HTTPS_PROXY"
    "ALL_PROXY"
    "NO_PROXY"
    "SSL_CERT_FILE"
    "NIX_SSL_CERT_FILE"
  ];

  hubVariables = [
    "HF_ENDPOINT"
    "HF_TOKEN"
    "HF_HUB_DOWNLOAD_TIMEOUT"
  ];

  # Nix finds a download by its name and hash alone, so the name carries a digest of `selector`:
  # changing what is asked for while leaving the hash then fetches again, and fails.
  download =
    label: selector: request:
    let
      digest = builtins.hashString "sha256" (builtins.toJSON selector);
      job = request // {
        inherit owner;
        name = "source-${substring 0 20 digest}-${storeName label}";
      };
      drv = run job.name job (
        opaque
        // {
          module = "flakemill.fetch.derivation";
          inherit (environment) certificates;
          outputHashAlgo = "sha256";
          outputHashMode = if job.kind == "hub" then "recursive" else "flat";
          outputHash = if job.hash == "" then "sha256-AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=" else job.hash;
          impureEnvVars = networkVariables ++ (if job ? repo then hubVariables else [ ]);
        }
      );
    in
    {
      inherit drv;
      description = job // {
        storePath = builtins.unsafeDiscardStringContext drv.outPath;
      };
    };

  fileByFile = fetched: origin: checks: {
    inherit checks;
    folder = gather (mapAttrs (_: file: file.drv) fetched) checks;
    parts = mapAttrs (path: file: rec {
      links.${path} = file.drv;
      folder = gather links [ ];
      pin = origin // {
        files.${path} = src.files.${path};
      };
    }) fetched;
  };

  hub =
    let
      selector = {
        inherit (src)
          repoType
          repo
          rev
          include
          ;
      };
      tree = download (baseNameOf src.repo) selector (
        selector
        // {
          kind = "hub";
          inherit (src) hash;
        }
      );
    in
    {
      folder = tree.drv;
      pin = selector // {
        inherit (src) form hash;
      };
      downloads = [ tree.description ];
    };

  # A file's name leaves out the revision, so moving `rev` keeps the files that did not change, and
  # all that was built from each. What stops a stale hash is `listing`: its name covers the revision
  # and every hash, and it is made only if the Hub has those very files there.
  files =
    let
      repository = { inherit (src) repoType repo; };
      revision = repository // {
        inherit (src) rev;
      };
      fetched = mapAttrs (
        path: hash:
        download (baseNameOf path) (repository // { inherit path; }) (
          revision
          // {
            kind = "file";
            inherit path hash;
          }
        )
      ) src.files;
      selector = revision // {
        inherit (src) files;
      };
      listing = download "listing" selector (
        selector
        // {
          kind = "listing";
          hash = builtins.hashString "sha256" "";
        }
      );
    in
    fileByFile fetched (repository // { inherit (src) form; }) [ listing.drv ]
    // {
      pin = selector // {
        inherit (src) form;
      };
      downloads = map (item: item.description) ([ listing ] ++ attrValues fetched);
    };

  # Where the files lie is told to the host alone, so it is in no derivation and no manifest.
  location =
    let
      fetched = mapAttrs (
        path: hash:
        download (baseNameOf path) { inherit path hash; } {
          kind = "location";
          inherit path hash;
        }
      ) src.files;
    in
    fileByFile fetched { inherit (src) form; } [ ]
    // {
      pin = {
        inherit (src) form files;
        hash = builtins.hashString "sha256" (builtins.toJSON src.files);
      };
      downloads = map (item: item.description // { inherit (src) location; }) (attrValues fetched);
    };

  url =
    let
      request = { inherit (src) url hash unpack; };
      label = baseNameOf (builtins.head (splitAt "[?#]" src.url));
      fetched = download label { inherit (src) url; } (request // { kind = "url"; });
    in
    if rules.holdsSecret src.url then
      fail ''
        `url` holds credentials, which would be published in the Nix store and in logs.
        Take them out. Put a password in ~/.netrc and run `flakemill build`; download a signed URL
        yourself and use `flakemill build NAME --src [DATASET=]PATH`.''
    else if !rules.isHttp src.url then
      fail "`url` must start with https:// or http://. For a folder or a bucket, paste the block that `flakemill pin LOCATION` prints."
    else
      {
        folder = run "source" {
          kind = if src.unpack then "unpack" else "link";
          file = fetched.drv;
          inherit owner;
          inherit (src) url;
        } { };
        pin = request // {
          inherit (src) form;
        };
        downloads = [ fetched.description ];
      };

  local = import ./local.nix { inherit fail gather storeName; } src.path;
in
{
  content = null;
  parts = null;
  linkedParts = null;
  checks = [ ];
  isSmall = src.form == "local" || (src.size or null != null && src.size <= 4 * 1000 * 1000 * 1000);
}
// {
  inherit
    hub
    files
    location
    url
    local
    ;
}
.${src.form}
