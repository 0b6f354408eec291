# Only Cython code can call this module; see the .pxd.
