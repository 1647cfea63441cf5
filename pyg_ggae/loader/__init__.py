"""``GeodesicLoader`` and its sampler, which need no compiled PyG extension."""
