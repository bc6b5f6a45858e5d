"""The PiCO paper's tables and figures as recipes, and the demo."""
