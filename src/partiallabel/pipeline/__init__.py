"""From examples and labels to a model: training, choosing and calibrating without truth."""
