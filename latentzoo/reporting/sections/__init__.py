"""The sections of the report. Each turns a `Study` into blocks, and into findings for the conclusion."""
