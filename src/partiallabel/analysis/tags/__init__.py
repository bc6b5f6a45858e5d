"""The tables, sentences and scores of a result in which a row has any number of tags."""
