"""The wording and drawing of a study's results. Nothing here needs JAX."""

from regulax.report.compact import export
from regulax.report.comparison import compare
from regulax.report.files import write
from regulax.report.results import Results, read

__all__ = ["Results", "compare", "export", "read", "write"]
