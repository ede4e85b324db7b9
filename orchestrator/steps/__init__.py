"""The steps of a build. Each looks at the journal, does what is missing, and so costs nothing when run again."""
