"""From Python source to IR.

The translator evaluates a kernel's syntax tree as Python would. Plain Python values are computed on
the spot, at compile time. Run-time values are `Expr`s, whose operators append to the IR.
"""
