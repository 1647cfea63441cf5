"""``predict_links``: a scorer of pairs that is fitted on the graph's own edges."""
