"""The kernels that measure a device's roofs, for `peak` and for all scoring."""
