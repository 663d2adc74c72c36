"""Opens each screen of the browser. test_install.py runs it with the Python that is under test."""

import asyncio
import sys

from support.browser import browsing


async def tour(path):
    async with browsing(path) as user:
        await user.sees("Overview")
        screens = set()
        for key in "12345":
            await user.press(key)
            screens.add(user.screen)
        assert len(screens) == 5


asyncio.run(tour(sys.argv[1]))
