"""Grading a class.

`submissions` finds and reads the notebooks, `cohort` makes a job of each, `halves` runs a job's two
halves in processes that `confine` watches, and `reports` writes the results.
"""
