"""A kernel in scalars only, and what can be told about its statements and addresses in that form."""
