"""The base class of the browser's tabs."""

from typing import Any, ClassVar

from textual.containers import Container

from offtrace.ui.tui.session import Session


class View(Container):
    TITLE: ClassVar[str]
    FIRST_PANE: ClassVar[str]

    def __init__(self, session: Session) -> None:
        super().__init__(id=self.TITLE.lower())
        self.session = session

    @property
    def call(self) -> int:
        """The one that it shows."""
        return self.session.call

    @property
    def subject(self) -> int:
        """The call that a key such as `s` is about."""
        return self.call

    @property
    def memory_name(self) -> str:
        """Of the memory that it shows, if any."""
        return ""

    def update(self) -> None:
        """Called when the tab is shown, and when the session changes while it is shown."""

    def bookmark(self) -> Any:
        """What `return_to` needs, besides the selected call."""
        return None

    def return_to(self, bookmark: Any) -> None: ...
