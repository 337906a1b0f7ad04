"""The build system: options, cache keys, executors, staging and the commit. It knows no tile format."""
