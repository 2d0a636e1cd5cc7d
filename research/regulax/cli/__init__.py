"""The command line: it parses, calls the library and prints. Heavy imports wait for a call."""
