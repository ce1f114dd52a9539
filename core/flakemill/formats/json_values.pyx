# The Python runs as it is where nothing was compiled. The .pxd gives it C types.
include "json_values.py"
