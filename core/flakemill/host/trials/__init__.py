"""`flakemill try`: running a step from the files on disk, outside the store."""
