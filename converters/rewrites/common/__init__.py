"""Repairs for the causes that Barracuda and Sentis share."""
