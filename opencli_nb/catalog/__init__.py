"""All transcripts together: the cache, tables, search, the archive and Parquet."""
