"""The command line: arguments and printing. The work is done in `host`."""
