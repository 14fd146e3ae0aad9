"""How hard a domain is: its distance from a source, and how unlike its foregrounds and backgrounds are."""
