"""A run's state as HTML, Markdown, text and plain records."""
