"""Plain files and folders: listing, text, safe writing, and reading ahead in threads."""
