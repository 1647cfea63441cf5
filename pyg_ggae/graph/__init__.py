"""From any PyG graph to clean lengths, shortest paths and landmark coordinates. No learning."""
