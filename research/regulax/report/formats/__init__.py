"""The same tables and sentences, laid out for each medium."""
