"""Ray: connecting to it, checking its nodes, and running work on them."""
