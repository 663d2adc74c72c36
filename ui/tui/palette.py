"""The browser's colours. Text names a role, and gets its colour as it is drawn."""

from functools import cache

import rich.theme
from rich.console import Console
from textual.theme import Theme

_COLOURS = {  # dark, light
    "background": ("#14171f", "#fbfbf9"),
    "panel": ("#1f2430", "#e9ebee"),
    "selected": ("#2c3f63", "#cbdff9"),
    "border": ("#3a4152", "#c3c8d0"),
    "text": ("#d5d9e2", "#23272e"),
    "faint": ("#838ca0", "#646c7a"),
    "blue": ("#79b0f7", "#1a5fc4"),
    "slate": ("#9aa7d8", "#55619b"),
    "cyan": ("#63cdd4", "#0b7480"),
    "green": ("#96d07c", "#2c7a23"),
    "yellow": ("#e8c26f", "#8c6100"),
    "orange": ("#f0a070", "#b14e0b"),
    "red": ("#f47a83", "#c62333"),
    "purple": ("#c49cf2", "#7b3fc2"),
    "pink": ("#eb9bcb", "#ad3583"),
}
_ROLES = {
    "faint": "{faint}",
    "rule": "{border}",
    "heading": "bold {blue}",
    "function": "{blue}",
    "kernel": "bold {purple}",
    "object": "{cyan}",
    "constant": "{yellow}",
    "number": "{orange}",
    "string": "{green}",
    "keyword": "{purple}",
    "comment": "italic {faint}",
    "good": "{green}",
    "warning": "{yellow}",
    "error": "bold {red}",
    "key": "bold {yellow}",
    "match": "bold {background} on {yellow}",
    "changed": "bold {green}",
    "element": "bold {background} on {blue}",
    "cursor": "on {selected}",
    "resting": "on {panel}",
    "tab": "bold {background} on {blue}",
}
# For the timeline: each is the role of a mark, and with "on-" before it the role of a bar.
KERNEL_HUES = ("purple", "green", "orange", "pink", "yellow")
CALL_HUES = ("blue", "slate", "cyan")

THEMES = {True: "offtrace-dark", False: "offtrace-light"}


def _colours(dark: bool) -> dict[str, str]:
    return {name: pair[not dark] for name, pair in _COLOURS.items()}


def theme_of(dark: bool) -> Theme:
    c = _colours(dark)
    return Theme(
        THEMES[dark], primary=c["blue"], accent=c["yellow"], warning=c["yellow"], error=c["red"],
        success=c["green"], foreground=c["text"], background=c["background"], dark=dark,
        surface=c["background"], panel=c["panel"],
        variables={
            "border-blurred": c["border"], "text-muted": c["faint"], "scrollbar": c["border"],
            "scrollbar-background": c["background"], "footer-background": c["panel"],
        },
    )  # fmt: skip


@cache
def console_of(dark: bool) -> Console:
    c = _colours(dark)
    styles = {role: style.format(**c) for role, style in _ROLES.items()}
    for hue in (*KERNEL_HUES, *CALL_HUES, "red", "text", "faint"):
        styles |= {f"in-{hue}": c[hue], f"on-{hue}": f"{c['background']} on {c[hue]}"}
    return Console(theme=rich.theme.Theme(styles, inherit=False))
