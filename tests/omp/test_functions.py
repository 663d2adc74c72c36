"""Each of libomptarget's functions is hooked, and is recorded in a program that replays."""

import re
from pathlib import Path

import pytest

from offtrace.tracer import Trace
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.api.omp import OMP
from support import openmp
from support.commands import offtrace_json, run

SYMBOLS = (Path(__file__).parents[1] / "api" / "symbols" / "libomptarget.txt").read_text().split()
CALLED_IN = {
    "saxpy": "__tgt_register_lib __tgt_unregister_lib __tgt_target_kernel",
    "life_cycle": "__tgt_register_requires __tgt_rtl_init __tgt_rtl_deinit __tgt_init_all_rtls",
    "data_region": """__tgt_target_data_begin_mapper __tgt_target_data_end_mapper
        __tgt_target_data_update_mapper omp_target_is_present""",
    "nowait": """__tgt_target_data_begin_nowait_mapper __tgt_target_data_end_nowait_mapper
        __tgt_target_data_update_nowait_mapper""",
    "legacy_data": """__tgt_target_data_begin __tgt_target_data_begin_nowait __tgt_target_data_end
        __tgt_target_data_end_nowait __tgt_target_data_update __tgt_target_data_update_nowait""",
    "legacy_launch": """__tgt_target __tgt_target_mapper __tgt_target_nowait
        __tgt_target_nowait_mapper __tgt_target_teams __tgt_target_teams_mapper
        __tgt_target_teams_nowait __tgt_target_teams_nowait_mapper __kmpc_push_target_tripcount
        __kmpc_push_target_tripcount_mapper""",
    "kernel_nowait": "__tgt_target_kernel_nowait",
    "kernel_replay": "__tgt_target_kernel_replay",
    "kernel_language": "llvmLaunchKernel __llvmPushCallConfiguration __llvmPopCallConfiguration",
    "mapper": "__tgt_push_mapper_component __tgt_mapper_num_components",
    "nowait_query": "__tgt_target_nowait_query",
    "target_sync": "__tgt_target_sync",
    "activate_record_replay": "__tgt_activate_record_replay",
    "diagnostics": "__tgt_set_info_flag __tgt_print_device_info ompx_dump_mapping_tables",
    "interop": "__tgt_interop_init __tgt_interop_use __tgt_interop_destroy",
    "interop_calls": """__tgt_interop_get __tgt_interop_use60 __tgt_interop_release
        omp_get_interop_int omp_get_interop_ptr omp_get_interop_str omp_get_interop_name
        omp_get_interop_type_desc ompx_interop_add_completion_callback""",
    "device_alloc": "omp_target_alloc omp_target_free omp_target_memcpy",
    "llvm_alloc": """llvm_omp_target_alloc_device llvm_omp_target_free_device
        llvm_omp_target_alloc_host llvm_omp_target_free_host llvm_omp_target_alloc_shared
        llvm_omp_target_free_shared""",
    "memcpy_rect": "omp_target_memcpy_rect",
    "memcpy_async": "omp_target_memcpy_async",
    "memcpy_rect_async": "omp_target_memcpy_rect_async",
    "memset": "omp_target_memset omp_target_memset_async",
    "associate_ptr": "omp_target_associate_ptr omp_target_disassociate_ptr",
    "lock_mem": "llvm_omp_target_lock_mem llvm_omp_target_unlock_mem",
    "mapped_ptr": "omp_get_mapped_ptr",
    "queries": """omp_get_num_devices omp_get_initial_device omp_get_device_num
        omp_target_is_accessible omp_get_uid_from_device omp_get_device_from_uid
        llvm_omp_target_dynamic_shared_alloc""",
}
PROGRAM_OF = {function: name for name, listed in CALLED_IN.items() for function in listed.split()}


def calls_of(path, function):
    """Their named arguments and results."""
    with Trace(path) as trace:
        names = Names(trace.table)
        return [
            (names.args(call), names.result(call)) for call in trace.calls(functions=[function])
        ]


def test_the_table_has_every_function():
    """Those of LLVM 22. The others are LLVM 23's and Intel's."""
    others = {function.name for function in OMP.functions} ^ set(SYMBOLS)
    assert all(
        re.search("_23$|rpc|gprivate|_interop|^ompx?_target_.*alloc", name) for name in others
    )
    assert len(SYMBOLS) == 81


@pytest.mark.parametrize("llvm", [22, 19])
def test_all_that_a_runtime_exports_is_hooked(omp_trace, llvm):
    info = offtrace_json("info", omp_trace("globals", llvm))
    [library] = info["libraries"]
    listed = run("nm", "--dynamic", "--defined-only", library).stdout.splitlines()
    exported = {line.split()[2].partition("@")[0] for line in listed if line.split()[1] == "T"}
    assert set(info["hooked"]) == exported - {"ompt_libomptarget_connect"}
    assert (len(info["hooked"]), info["warnings"]) == ({22: 81, 19: 70}[llvm], [])


@pytest.mark.parametrize("function", SYMBOLS)
def test_function(omp_trace, function):
    """test_programs.py replays these traces."""
    name = PROGRAM_OF[function]
    assert name in openmp.names_in(".")
    with Trace(omp_trace(name)) as trace:
        calls = [c for c in trace.calls(functions=[function]) if name == "mapper" or not c.inner]
    assert calls
    assert all(call.duration_ns is not None and not call.status for call in calls)
    assert "<unreadable>" not in str(calls_of(trace.path, function))


def test_structs_by_value_and_outputs_are_recorded(omp_trace):
    sizes = {"grid_size": {"x": 2, "y": 3, "z": 4}, "block_size": {"x": 5, "y": 6, "z": 7}}
    for function in ("__llvmPushCallConfiguration", "__llvmPopCallConfiguration"):
        assert calls_of(omp_trace("kernel_language"), function) == [
            (sizes | {"shared_memory": 0, "stream": None}, 0)
        ]


def test_the_runtimes_questions_to_itself_are_counted(omp_trace):
    with Trace(omp_trace("queries")) as trace:
        asked = list(trace.calls(functions=["omp_get_num_devices", "omp_get_initial_device"]))
    assert not any(call.inner for call in asked)
    assert {(call.function, (call.note("tally") or {}).get("calls")) for call in asked} == {
        ("omp_get_num_devices", None),
        ("omp_get_initial_device", 1),
    }


def test_a_function_shorter_than_a_jump_gives_its_result(omp_trace):
    counts = [n for _, n in calls_of(omp_trace("mapper"), "__tgt_mapper_num_components")]
    assert counts == [1, 4, 7] * 2
