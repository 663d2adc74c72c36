from offtrace.replay import Debugger


def test_the_history_of_an_element_and_memory_at_a_launch(scene):
    with Debugger(scene("plain")) as debugger:
        source, target = sorted(debugger.buffers(0, dtype="int32"), key=lambda each: each.object)
        assert (target.after == 2 * source.before).all()
        first = int(target.after[0])
        found = debugger.history("block#2", 0, dtype="int32")
        assert [(c.launch, c.value) for c in found.changes] == [(0, first), (None, 9), (1, 27)]
