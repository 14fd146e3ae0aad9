"""One reader per data set. `table.py` lists them; the other files are the pieces that they share."""
