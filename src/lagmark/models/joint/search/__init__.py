"""The way to the maximum: the markers alone, the hazard alone, and then both."""
