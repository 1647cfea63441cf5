"""``embed(metric="cosine")``: unit vectors, from the edges alone or from features too."""
