"""Readers of the prices and carbon intensities that markets and grid operators publish."""
