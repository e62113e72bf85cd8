"""A Unity project as its files describe it: packages, scenes, prefabs, and the agents in them."""
