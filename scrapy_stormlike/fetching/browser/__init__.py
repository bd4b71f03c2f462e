"""Rendering downloaded pages in Chromium. Its modules need the `browser` extra."""

page_rendered = object()
"""A signal, with the arguments `url` and `response`."""
