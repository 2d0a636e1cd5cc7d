"""The base class, then one method or close family per file."""
