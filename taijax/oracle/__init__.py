"""Holds other implementations to the reference interpreter. docs/conformance.md is the manual."""

from taijax.oracle.diffing import diff
from taijax.oracle.generator import programs
from taijax.oracle.report import CouldNotRun, Finding, Report

__all__ = ["CouldNotRun", "Finding", "Report", "diff", "programs"]
