"""Road and track beds: their profiles, their surfaces, the banks beside them and their outlines."""
