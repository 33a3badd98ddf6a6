"""What a running program holds: its backend, fields, ndarrays and kernels."""
