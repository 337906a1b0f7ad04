"""The live preview server and the report."""
