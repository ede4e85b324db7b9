"""A build in a notebook."""

from widgets.book import Book

__all__ = ["Book"]
