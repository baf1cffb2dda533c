"""Measurements on public data sets, each with its peers in the same run. `python -m benchmarks.figures` runs them.

A module's `measure(data, wanted)` returns a table, and its docstring is the title and the method that the manual
prints. docs/reference/data.md says where the data come from and how they are laid out.
"""
