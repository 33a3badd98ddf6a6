"""Windows and images."""
