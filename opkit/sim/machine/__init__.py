"""The interpreter, which numba compiles once and caches on disk.

`entry` is the way in. The other modules compile as they are imported, which only happens when the
cache misses. They work on raw addresses, all of which `memory.reach` has checked first.
"""
