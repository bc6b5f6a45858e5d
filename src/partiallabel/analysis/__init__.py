"""What a resolution says about rows, classes and annotators, as DataFrames."""
