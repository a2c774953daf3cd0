"""The library behind `equivalence`, `scan` and `jobrunner.testing`. It needs only torch and the standard library.

An `Investigation` checks one subject: a kernel, a module, a language model or one variant of an optimizer. It plans
cases in the parent process and performs them in workers. The plain case is the ordinary call, and a `Variation` is
one way in which another case departs from it. A relation is one thing that must hold, with the cases that try it.
"""
