"""Road and track beds: centre lines, height profiles, bed surfaces, banks, and outlines for the mesher."""
