"""A fake host, for unit tests that run a plugin in an ordinary Python. Import `FakeHost` from the module of its kind.

Importing this package makes `accelmon` and the bindings importable.
"""

from .bindings import provide_bindings

provide_bindings()
