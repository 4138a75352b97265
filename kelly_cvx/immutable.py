"""The base of the public objects that cannot be changed."""

from typing import Any


class Immutable:
    """Attributes are set once, through ``_set``."""

    def _set(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable: build a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)
