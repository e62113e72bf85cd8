"""Rules for Barracuda. `importer` works out what a release makes of a graph; the other modules judge that."""
