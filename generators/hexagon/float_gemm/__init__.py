"""Products of float rows with weights that are floats, or integers in blocks. The sums are qfloat."""
