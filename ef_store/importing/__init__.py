"""Import: from files as agents and people leave them, to bundles."""
