#!/usr/bin/env bash
# Runs a command with the Nix of Debian sid in place of this machine's. It needs root, on Debian.
#   tools/current-nix.sh pytest -m current_nix
# The command sees a /nix and an /etc/nix of its own, so the newer Nix never upgrades the real database.
# They lie in build/current-nix, or in the folder that CURRENT_NIX_FOLDER names.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
folder=$(realpath --canonicalize-missing "${CURRENT_NIX_FOLDER:-$root/build/current-nix}")

# With an empty list of installed packages, apt also downloads every library that Nix needs, glibc included.
unpack_nix() {
  local apt=$folder/apt files=$folder/files libraries=$folder/files/usr/lib/x86_64-linux-gnu mirror deb
  rm -rf "$apt" "$files"
  mkdir -p "$apt"/{lists,archives}/partial "$apt/sources" "$folder"/{bin,etc,nix/store,cache/flakemill}
  apt-get -qq update || true # it may fail for an unrelated repository
  mirror=$(apt-get indextargets "Label: Debian" | awk '/^Repo-URI:/ && !seen++ { print $2 }')
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$apt/sources/sid.list"
  cat >"$apt/settings" <<SETTINGS
Dir::Etc { SourceList "/dev/null"; SourceParts "$apt/sources"; };
Dir::State { Lists "$apt/lists"; Status "/dev/null"; };
Dir::Cache "$apt";
APT { Sandbox::User "root"; Install-Recommends "false"; };
Acquire::Languages "none";
SETTINGS
  apt-get -qq --config-file "$apt/settings" update
  apt-get -qq --config-file "$apt/settings" install --download-only nix-bin >/dev/null
  for deb in "$apt"/archives/*.deb; do dpkg-deb --extract "$deb" "$files"; done
  rm -rf "$apt"

  # Debian's default is a busybox that this machine need not have.
  printf '%s\n' "sandbox-paths =" "build-users-group =" "sandbox = true" "substituters =" \
    "experimental-features = nix-command flakes" >"$folder/etc/nix.conf"
  ln -sfn "${XDG_CACHE_HOME:-$HOME/.cache}/flakemill/downloads" "$folder/cache/flakemill/downloads"
  # In the file, and not by starting the loader, as Nix runs itself again to enter a private store.
  patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" "$files/usr/bin/nix"
  patchelf --force-rpath --set-rpath "$libraries:$files/usr/lib" "$files/usr/bin/nix"
  cat >"$folder/bin/run" <<WRAPPER
#!/bin/bash
NIX_BIN_DIR='$folder/bin' exec -a "\$0" '$files/usr/bin/nix' "\$@"
WRAPPER
  chmod +x "$folder/bin/run"
  for name in nix-build nix-daemon nix-instantiate nix-store nix; do ln -sf run "$folder/bin/$name"; done
}

# Both versions give the toolchain and the core the same store paths, so they need not be built twice.
copy_toolchain() {
  local core paths path
  core=$(nix-instantiate --no-gc-warning --argstr system x86_64-linux --argstr toolchain locked \
    --attr unitTests "$root/prepare/toolchains/environment.nix")
  # Not the downloads: --load-db would forget that their content vouches for them, which an archive relies on.
  mapfile -t paths < <(nix-store --query --requisites --include-outputs "$core" | grep -Ev '(\.drv|\.whl|-conda)$')
  for path in "${paths[@]}"; do
    [[ -e $folder$path ]] || cp -al "$path" "$folder/nix/store" 2>/dev/null || cp -a --remove-destination "$path" "$folder/nix/store"
  done
  nix-store --dump-db "${paths[@]}" | "$folder/bin/nix-store" --store "$folder" --load-db
}

mkdir -p "$folder" "${XDG_CACHE_HOME:-$HOME/.cache}/flakemill/downloads"
(
  flock 3
  [[ -e $folder/bin/nix ]] || unpack_nix
  copy_toolchain
) 3>"$folder/lock" </dev/null

export PATH=$folder/bin:$PATH XDG_CACHE_HOME=$folder/cache
# shellcheck disable=SC2016 # the inner shell expands them
exec unshare --mount sh -ec 'mount --bind "$0/nix" /nix; mount --bind "$0/etc" /etc/nix; exec "$@"' "$folder" "$@"
