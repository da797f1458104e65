"""One module a command.

The module `name.py` defines the function `name`, whose docstring is the command's help, and
`ORDER`, its place in `genlearn --help`. A parameter `files: FileOptions` stands for all the options
of reading a file. A command raises `ValueError` at a user's mistake.

Every module here is imported to show the help, so NumPy, Polars and the rest of genlearn are
imported inside functions only.
"""
