"""Any vendor's OpenCL devices, through pyopencl."""
