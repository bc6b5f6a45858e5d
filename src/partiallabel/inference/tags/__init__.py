"""Several tags on a row: their label models, link, decision and metrics."""
