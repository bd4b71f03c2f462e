"""An event loop whose time jumps ahead, on which processes can be frozen and killed."""

import asyncio
import selectors
from contextvars import ContextVar, copy_context

current_process = ContextVar("current_process", default=None)


class _Selector(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits for ever"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._time = _Selector()
        super().__init__(self._time)

    def time(self):
        return self._time.now

    def call_soon(self, callback, *args, context=None):
        return super().call_soon(self._unless_stopped, callback, args, context=context)

    def call_at(self, when, callback, *args, context=None):
        return super().call_at(when, self._unless_stopped, callback, args, context=context)

    def _unless_stopped(self, callback, args):
        process = current_process.get()
        if process is not None and process.held is not None:
            process.held.append((callback, args, copy_context()))
        else:
            callback(*args)


class Process:
    """The tasks and timers that descend from `start`."""

    held = None
    """While it is stopped, the callbacks that it would have run."""

    def start(self, work):
        context = copy_context()
        context.run(current_process.set, self)
        return asyncio.get_running_loop().create_task(work, context=context)

    def stop(self):
        self.held = self.held or []

    def go_on(self):
        held, self.held = self.held or [], None
        for callback, args, context in held:
            asyncio.get_running_loop().call_soon(callback, *args, context=context)
