# The systems that each toolchain can build for. nixpkgs marks Arrow as broken on Intel Macs.
{
  locked = [ "x86_64-linux" ];
  nixpkgs = [
    "x86_64-linux"
    "aarch64-linux"
    "aarch64-darwin"
  ];
}
