"""From a graph in any form that we accept to clean edges and lengths."""
