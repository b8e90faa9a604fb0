"""What every kind of result offers, given its `verdict` and its `layout`."""

from ..core import session
from ..core.verdict import Verdict
from .layout import Layout


class BaseResult:
    @property
    def verdict(self) -> Verdict:
        raise NotImplementedError

    def layout(self) -> Layout:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return bool(self.verdict)

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        from .text import format_text

        return format_text(self.layout())

    def _repr_html_(self) -> str:
        from .page import format_fragment

        return format_fragment(self.layout())

    def assert_agrees(self) -> None:
        """Raise AssertionError, with the whole table, unless the verdict is "agree"."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(f"the verdict is {self.verdict}\n{self}{session.format_reproduction()}")
