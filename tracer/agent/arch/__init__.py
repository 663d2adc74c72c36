"""All that depends on the processor: for the agent, the Frida script and the recorder."""

from offtrace.tracer.agent.arch import x86_64 as cpu

__all__ = ["cpu"]
