#!/bin/sh
# A pre-build hook for Nix. It shows this machine's GPUs and their driver to flakemill's GPU steps,
# and to no other build. Nix passes the path of the derivation, and reads paths to add to its sandbox.
set -eu
PATH=${PATH:+$PATH:}/usr/bin:/bin:/usr/sbin:/sbin:/run/current-system/sw/bin

# Nix takes one hook. Another that it should run as well:
previous=''
# The folder that holds the driver's dev/ and usr/, where that is not /:
root=''

if [ -n "$previous" ]; then
  theirs=$("$previous" "$@")
  # An empty line ends its list of paths.
  [ -z "$theirs" ] || printf '%s\n\n' "$theirs"
  case $theirs in */run/opengl-driver*) exit 0 ;; esac # it has provided the driver itself
fi

# The mark is in the name, as a remote builder is never sent the derivation's file.
name=${1##*/}
case ${name#*-} in
  gpu+*) ;;
  *) exit 0 ;;
esac

# Nix mounts a link as a link, so each path is resolved.
show() {
  printf '%s=%s\n' "$1" "$(readlink -f "$2")"
}

show_in_place() {
  for path; do
    [ ! -e "$path" ] || show "${path#"$root"}" "$path"
  done
}

driver_folder() {
  if [ -z "$root" ]; then
    known=$(ldconfig -p 2>/dev/null | sed -n 's|.*libcuda\.so\.1 (.*64.*) => \(.*\)/[^/]*$|\1|p' | head -n 1)
  fi
  for folder in /run/opengl-driver/lib "${known-}" /usr/local/nvidia/lib64 \
    "/usr/lib/$(uname -m)-linux-gnu" /usr/lib64 /usr/lib; do
    if [ -n "$folder" ] && [ -e "$root$folder/libcuda.so.1" ]; then
      printf '%s\n' "$root$folder"
      return
    fi
  done
}

echo extra-sandbox-paths

if [ -e "$root/dev/nvidiactl" ]; then
  show_in_place "$root"/dev/nvidia*
  folder=$(driver_folder)
  if [ -n "$folder" ]; then
    # Only the driver's own files: the host's C library beside them would displace the toolchain's.
    # libcuda loads some of them by their full version, from the folder that its link leads to.
    for each in "$folder" "$(dirname "$(readlink -f "$folder/libcuda.so.1")")"; do
      for library in "$each"/libcuda.so* "$each"/libcudadebugger.so* "$each"/libnvidia-*.so* \
        "$each"/libnvcuvid.so*; do
        [ ! -f "$library" ] || show "/run/opengl-driver/lib/${library##*/}" "$library"
      done
    done | sort -u
  fi
fi

# AMD's libraries come with the Python packages that use them.
if [ -e "$root/dev/kfd" ]; then
  show_in_place "$root/dev/kfd" "$root/dev/dri" "$root/sys/class" "$root/sys/dev" "$root/sys/devices"
fi
