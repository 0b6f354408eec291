"""A faster E-step for normals, on stored products of the columns."""
