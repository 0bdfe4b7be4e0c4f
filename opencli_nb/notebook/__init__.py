"""Widgets, magics and kernel tools. The only package that knows IPython."""
