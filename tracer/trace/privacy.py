"""What a trace may say about the command line and the environment. Traces are shared."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

MASK = "***"

# The variables that choose a device or change how it runs kernels. A prefix would not do:
# GPU_CLOUD_API_KEY is no setting of a driver.
_NAMES = """
    OCL_ICD_VENDORS OCL_ICD_FILENAMES OCL_ICD_DEFAULT_PLATFORM OCL_ICD_PLATFORM_SORT
    OPENCL_VENDOR_PATH OPENCL_LAYERS

    POCL_DEVICES POCL_DEBUG POCL_EXTRA_BUILD_FLAGS POCL_AFFINITY POCL_MEMORY_LIMIT
    POCL_MAX_PTHREAD_COUNT POCL_PTHREAD_MIN_THREADS POCL_CPU_MAX_CU_COUNT POCL_CPU_MIN_CU_COUNT
    POCL_CPU_LOCAL_MEM_SIZE POCL_MAX_WORK_GROUP_SIZE POCL_WORK_GROUP_METHOD
    POCL_WORK_GROUP_SPECIALIZATION POCL_KERNEL_CACHE POCL_KERNELLIB_NAME POCL_LLVM_CPU_NAME
    POCL_SIGFPE_HANDLER POCL_CUDA_GPU_ARCH

    OCLGRIND_BUILD_OPTIONS OCLGRIND_CHECK_API OCLGRIND_COMPUTE_UNITS OCLGRIND_DATA_RACES
    OCLGRIND_CONSTANT_MEM_SIZE OCLGRIND_GLOBAL_MEM_SIZE OCLGRIND_LOCAL_MEM_SIZE OCLGRIND_MAX_WGSIZE
    OCLGRIND_NUM_THREADS OCLGRIND_QUICK OCLGRIND_UNINITIALIZED

    RUSTICL_ENABLE RUSTICL_FEATURES RUSTICL_DEBUG RUSTICL_DEVICE_TYPE RUSTICL_CL_VERSION
    RUSTICL_MAX_WORK_GROUPS

    CL_CONFIG_DEVICES CL_CONFIG_USE_VECTORIZER CL_CONFIG_CPU_VECTORIZER_MODE
    CL_CONFIG_CPU_TARGET_ARCH CL_CONFIG_CPU_FORCE_GLOBAL_MEM_SIZE CL_CONFIG_CPU_FORCE_LOCAL_MEM_SIZE
    CL_CONFIG_CPU_FORCE_PRIVATE_MEM_SIZE CL_CONFIG_CPU_FORCE_MAX_MEM_ALLOC_SIZE
    CL_CONFIG_CPU_FORCE_WORK_GROUP_SIZE CL_CONFIG_CPU_RT_LOOP_UNROLL_FACTOR
    CL_CONFIG_CPU_EXPENSIVE_MEM_OPT DPCPP_CPU_NUM_CUS ONEAPI_DEVICE_SELECTOR ZE_AFFINITY_MASK
    ZE_FLAT_DEVICE_HIERARCHY IGC_EnableDPEmulation OverrideDefaultFP64Settings

    GPU_DEVICE_ORDINAL GPU_MAX_HW_QUEUES GPU_MAX_HEAP_SIZE GPU_MAX_ALLOC_PERCENT
    GPU_SINGLE_ALLOC_PERCENT GPU_MAX_WORKGROUP_SIZE GPU_FORCE_64BIT_PTR GPU_USE_SYNC_OBJECTS
    GPU_ENABLE_WAVE32_MODE AMD_OCL_BUILD_OPTIONS AMD_OCL_BUILD_OPTIONS_APPEND ROCR_VISIBLE_DEVICES
    HIP_VISIBLE_DEVICES HSA_XNACK HSA_OVERRIDE_GFX_VERSION HSA_ENABLE_SDMA HSA_CU_MASK

    CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_CACHE_DISABLE CUDA_FORCE_PTX_JIT
    CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING CUDA_MANAGED_FORCE_DEVICE_ALLOC NVIDIA_TF32_OVERRIDE
    PYTORCH_NO_CUDA_MEMORY_CACHING XLA_PYTHON_CLIENT_ALLOCATOR

    OMP_TARGET_OFFLOAD OMP_DEFAULT_DEVICE OMP_AVAILABLE_DEVICES OMP_NUM_THREADS OMP_NUM_TEAMS
    OMP_THREAD_LIMIT OMP_TEAMS_THREAD_LIMIT OMP_TEAM_LIMIT OMP_DYNAMIC OMP_SCHEDULE OMP_STACKSIZE
    OMP_MAX_ACTIVE_LEVELS OMP_NESTED OMP_WAIT_POLICY OMP_PLACES OMP_PROC_BIND OMP_CANCELLATION
    OMP_ALLOCATOR OMP_MAX_TASK_PRIORITY OMPX_APU_MAPS OMPX_EAGER_ZERO_COPY_MAPS

    KMP_DEVICE_THREAD_LIMIT KMP_TEAMS_THREAD_LIMIT KMP_ALL_THREADS KMP_BLOCKTIME KMP_LIBRARY
    KMP_DETERMINISTIC_REDUCTION KMP_FORCE_REDUCTION KMP_STACKSIZE KMP_SCHEDULE KMP_AFFINITY
    KMP_HW_SUBSET KMP_INHERIT_FP_CONTROL GOMP_STACKSIZE LIBOMP_NUM_HIDDEN_HELPER_THREADS
    LIBOMP_USE_HIDDEN_HELPER_TASK

    LIBOMPTARGET_INFO LIBOMPTARGET_DEBUG LIBOMPTARGET_DEVICE_RTL_DEBUG LIBOMPTARGET_PLUGIN
    LIBOMPTARGET_DEVICETYPE LIBOMPTARGET_DEVICES LIBOMPTARGET_NEXTGEN_PLUGINS
    LIBOMPTARGET_STACK_SIZE LIBOMPTARGET_HEAP_SIZE LIBOMPTARGET_SHARED_MEMORY_SIZE
    LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT
    LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS
    LIBOMPTARGET_MAP_FORCE_ATOMIC LIBOMPTARGET_LOCK_MAPPED_HOST_BUFFERS LIBOMPTARGET_JIT_OPT_LEVEL
    LIBOMPTARGET_JIT_SKIP_OPT LIBOMPTARGET_AMDGPU_TEAMS_PER_CU
    LIBOMPTARGET_OPENCL_COMPILATION_OPTIONS LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS
"""
DEVICE_VARIABLES = frozenset(_NAMES.split())

# How a secret's name ends, so that --hf-token counts, and --tokenizer and --key-size do not.
_SECRET_NAME = r"""(?:
    (?i: token | secrets? | pass(?:word|wd|phrase|code) | credentials? | authorization | cookie
       | (?:api|access|secret|private|licen[cs]e|auth|account)key | signature )
    | (?<![A-Za-z]) (?i: key | pass | pwd? | pat | auth | creds | sig )
    | (?<=[a-z]) (?: Key | Pass | Pwd | Auth )
)"""
_SECRET_OPTION = re.compile(rf"-[\w.-]*{_SECRET_NAME}", re.VERBOSE)
_SECRET_ASSIGNMENT = re.compile(rf"([\w.-]*{_SECRET_NAME}=).+", re.VERBOSE | re.DOTALL)
_VALUE = r"""(?: "[^"]*" | '[^']*' | [^\s"'&;|]+ )"""
# Secrets inside a longer argument: a shell's script, a URL, a header or JSON. Group 1 is kept.
_EMBEDDED_SECRETS = [
    re.compile(pattern, re.VERBOSE)
    for pattern in (
        r"( ://[^\s/:@]*: ) [^\s/]+ (?=@)",
        r"( (?i:bearer\s+ | authorization:\s*\w+\s+) ) [^\s\"']+",
        rf"( {_SECRET_NAME} [\"']? \s* [=:] \s* ) {_VALUE}",
        rf"( (?<!\S) -[\w.-]*{_SECRET_NAME} \s+ ) (?!--) {_VALUE}",
        # The prefixes of well-known services' tokens, and JSON web tokens.
        r"""() (?<![\w-]) (?: (?:gh[pousr]|github_pat|hf)_\w{20,} | (?:AKIA|ASIA)[A-Z0-9]{16}
            | (?:sk|glpat|xox[a-z]|nvapi)-[\w-]{20,} | AIza[\w-]{30,} | eyJ[\w-]{8,}\.[\w.-]+ )""",
        # A long run of letters and digits that is not part of a path.
        r"""( (?<!\S) | = ) (?=[A-Za-z+]*\d) (?=[\d+]*[A-Za-z]) [A-Za-z0-9+]{32,} ={0,2} (?!\S)""",
    )
]


def device_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name in DEVICE_VARIABLES}


def masked_command(command: Sequence[str]) -> list[str]:
    """The command line, with each value that looks like a secret replaced by MASK."""
    return [
        MASK if _SECRET_OPTION.fullmatch(before) and not word.startswith("--") else _masked(word)
        for before, word in zip(["", *command], command, strict=False)
    ]


def _masked(word: str) -> str:
    if found := _SECRET_ASSIGNMENT.fullmatch(word):
        return found[1] + MASK
    for pattern in _EMBEDDED_SECRETS:
        word = pattern.sub(rf"\g<1>{MASK}", word)
    return word


def without_secrets(meta: Mapping[str, Any]) -> dict[str, Any]:
    """A trace's meta, fit to copy. Traces of offtrace 0.1 hold more than today's would."""
    filters: dict[str, Any] = {"command": masked_command, "environment": device_variables}
    return {key: filters[key](value) if key in filters else value for key, value in meta.items()}


def for_sharing(meta: Mapping[str, Any]) -> dict[str, Any]:
    """A capsule's meta: the program's name, but not its arguments, its folder or its host."""
    kept = {k: v for k, v in without_secrets(meta).items() if k not in ("directory", "host")}
    if command := kept.get("command"):
        # A program that sets its own title has its arguments in the first word.
        kept["command"] = [PurePath(command[0].partition(" -")[0]).name]
    return kept
