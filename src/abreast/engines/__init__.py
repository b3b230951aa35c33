"""Physics engines behind one small contract. Others join through `abreast.engines` entry points.

Workers on Python 3.8 import from this package, so it imports nothing itself.
"""
