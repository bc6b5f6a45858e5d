"""The run folder: write, open, review and export."""
