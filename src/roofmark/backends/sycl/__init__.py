"""SYCL devices, through dpctl."""
