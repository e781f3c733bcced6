"""Config files, tensor headers and byte ranges, from a folder, the Hub or a snapshot."""
