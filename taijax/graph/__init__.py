"""`ti.graph`: sequences of launches with symbolic arguments, and Quadrants' structure within one kernel."""

from taijax.frontend.graph import do_while, parallel, parallel_context
from taijax.graph.arguments import Arg, ArgKind
from taijax.graph.building import GraphBuilder, Sequential
from taijax.graph.running import Graph

__all__ = ["Arg", "ArgKind", "Graph", "GraphBuilder", "Sequential", "do_while", "parallel", "parallel_context"]
