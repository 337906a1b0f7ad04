"""The compiled loops of the tools."""
