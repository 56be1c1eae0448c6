"""Replaces methods of moto's classes."""


def patch(cls):
    """Makes a function the method of its name. Its first argument is moto's own method, or None if there is none."""

    def install(function):
        original = getattr(cls, function.__name__, None)

        def method(self, *args, **kwargs):
            return function(original and original.__get__(self), self, *args, **kwargs)

        setattr(cls, function.__name__, method)
        return function

    return install
