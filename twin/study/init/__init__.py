"""`twin init`: a scenario from the user's own files.

To add a kind of file, write a module with a `Source`, and list it in `SOURCES` in `scenario.py`.
"""
