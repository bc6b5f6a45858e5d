"""Labels and examples: one reader per format, taxonomies and simulated ambiguity. No torch."""
