"""The peers, each in every form that might be its fastest.

They are imported only when they run, so that the rest can be tested and type-checked without them.
"""
