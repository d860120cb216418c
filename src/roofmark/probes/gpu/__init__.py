"""The roof kernels of every GPU back end, each from one kernel text."""
