# What flakemill's own flake adds to the outputs of mkFlake: the command line, and the template.
own: {
  packages = builtins.mapAttrs (_: outputs: {
    default = outputs._flakemill.environment.cli;
  }) own.legacyPackages;

  apps = builtins.mapAttrs (_: outputs: {
    default = {
      type = "app";
      program = "${outputs._flakemill.environment.cli}/bin/flakemill";
    };
  }) own.legacyPackages;

  templates.default = {
    path = ./template;
    description = "A flakemill project with one small dataset";
    welcomeText = ''
      A template cannot know where it came from, so set `inputs.flakemill.url` in flake.nix
      to the flake reference that you gave to `--template`. Then:

          git init && git add .
          nix run REFERENCE -- build sample

      `flakemill init` fills in the flake reference by itself.
    '';
  };
}
