"""What the browser's tabs have in common."""

from typing import Any, ClassVar

from textual.containers import Container

from offtrace.ui.tui.session import Session


class View(Container):
    TITLE: ClassVar[str]
    FIRST_PANE: ClassVar[str]

    def __init__(self, session: Session) -> None:
        super().__init__(id=self.TITLE.lower())
        self.session = session

    def update(self) -> None:
        """The view has come to the front, or the session has changed while it was there."""

    def bookmark(self) -> Any:
        """What `return_to` needs, besides the selected call."""
        return None

    def return_to(self, bookmark: Any) -> None: ...
