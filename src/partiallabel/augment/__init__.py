"""Views of a batch, with every draw made per example."""
