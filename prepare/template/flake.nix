{
  description = "Datasets, prepared with flakemill";

  # Where flakemill comes from. flake.lock pins it.
  inputs.flakemill.url = "git+file:///path/to/flakemill";

  outputs =
    { flakemill, ... }:
    flakemill.lib.mkFlake {
      toolchain = "locked";

      datasets.sample = {
        # `flakemill pin hf://datasets/OWNER/NAME` prints a `src` for a dataset on the Hub.
        src = ./data;
        prepare = {
          directoryPath = ./datasets/sample;
          commands = ''
            python clean.py
          '';
          drop = [ "corpus.pkl" ];
        };
        # `flakemill build` and `export` fail unless this holds.
        checks.minRows = 10;
      };
    };
}
