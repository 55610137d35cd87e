# The C library and gpuctl.
