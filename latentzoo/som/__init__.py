"""Variable selection with self-organising maps."""
