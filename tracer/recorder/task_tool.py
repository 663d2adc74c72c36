"""Makes the agent an OMPT tool of the program's libomp, for `record --sanitize`."""

from collections.abc import Mapping

from offtrace.tracer import agent

_TOOLS = "OMP_TOOL_LIBRARIES"


def with_task_tool(environment: Mapping[str, str]) -> dict[str, str]:
    """The user's own tool and settings come first.

    Without libomp's helper threads, a `nowait` directive outside a parallel region runs where it
    stands, as OpenMP allows. So it sees the host's memory before the program goes on to change it.
    """
    tools = filter(None, [environment.get(_TOOLS), str(agent.BUILT / agent.AGENT_LIBRARY)])
    return {"LIBOMP_USE_HIDDEN_HELPER_TASK": "0", **environment, _TOOLS: ":".join(tools)}
