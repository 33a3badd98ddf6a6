"""The typed IR that every kernel becomes: nodes, the op table, analyses, a verifier and a printer."""
