"""The scores that users are judged by: accuracy, clusters, links and new nodes."""
