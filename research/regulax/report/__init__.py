"""Statistics, tables and figures, from a study's manifest and records. Needs no JAX."""

from regulax.report.comparison import compare
from regulax.report.export import export
from regulax.report.output import write
from regulax.report.results import Results, read

__all__ = ["Results", "compare", "export", "read", "write"]
