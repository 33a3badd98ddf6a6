"""The reference interpreter, which defines what a kernel means. It never imports JAX."""
