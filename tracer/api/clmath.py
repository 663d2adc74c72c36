"""AMD's FFT and BLAS libraries, by their old names and their new ones.

They are layers: their calls explain the OpenCL calls inside them, and those are what replays.
"""

from offtrace.tracer.api.opencl.constants import CONSTANTS
from offtrace.tracer.api.opencl.types import BUFFER, CONTEXT, EVENT, QUEUE
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    CALLBACK,
    DOUBLE,
    FLOAT,
    I32,
    SIZE,
    U32,
    VOID,
    Api,
    Function,
    Type,
    array,
    enum,
    flags,
    found,
    out,
    pointer,
    struct,
)


def _numbered(prefix: str, names: str, first: int) -> dict[str, int]:
    return {prefix + name: value for value, name in enumerate(names.split(), first)}


_OPENCL_STATUS = CONSTANTS["cl_status"]
_CONSTANTS = {
    "clfftStatus": {
        "CLFFT_SUCCESS": 0,
        **_OPENCL_STATUS,
        **_numbered(
            "CLFFT_",
            "BUGCHECK NOTIMPLEMENTED TRANSPOSED_NOTIMPLEMENTED FILE_NOT_FOUND FILE_CREATE_FAILURE"
            " VERSION_MISMATCH INVALID_PLAN DEVICE_NO_DOUBLE DEVICE_MISMATCH",
            4096,
        ),
    },
    "clfftDim": _numbered("CLFFT_", "1D 2D 3D", 1),
    "clfftLayout": _numbered(
        "CLFFT_",
        "COMPLEX_INTERLEAVED COMPLEX_PLANAR HERMITIAN_INTERLEAVED HERMITIAN_PLANAR REAL",
        1,
    ),
    "clfftPrecision": _numbered("CLFFT_", "SINGLE DOUBLE SINGLE_FAST DOUBLE_FAST", 1),
    "clfftDirection": {"CLFFT_FORWARD": -1, "CLFFT_BACKWARD": 1},
    "clfftResultLocation": _numbered("CLFFT_", "INPLACE OUTOFPLACE", 1),
    "clfftDebugFlags": {"CLFFT_DUMP_PROGRAMS": 1},
    "clblasStatus": {
        "clblasSuccess": 0,
        **_OPENCL_STATUS,
        **_numbered(
            "clblas",
            "NotImplemented NotInitialized InvalidMatA InvalidMatB InvalidMatC InvalidVecX"
            " InvalidVecY InvalidDim InvalidLeadDimA InvalidLeadDimB InvalidLeadDimC InvalidIncX"
            " InvalidIncY InsufficientMemMatA InsufficientMemMatB InsufficientMemMatC"
            " InsufficientMemVecX InsufficientMemVecY",
            -1024,
        ),
    },
    "clblasOrder": _numbered("clblas", "RowMajor ColumnMajor", 0),
    "clblasTranspose": _numbered("clblas", "NoTrans Trans ConjTrans", 0),
}


def _twice(
    names: tuple[str, str], status: str, after: str, params: dict[str, Type]
) -> list[Function]:
    result = enum(status, I32)
    return [Function(name, result, params, "result", "layer", after=after) for name in names]


def _fft(name: str, /, *, after: str = "", **params: Type) -> list[Function]:
    return _twice((f"clAmdFft{name}", f"clfft{name}"), "clfftStatus", after, params)


def _blas(name: str, old_suffix: str = "", /, **params: Type) -> list[Function]:
    return _twice((f"clAmdBlas{name}{old_suffix}", f"clblas{name}"), "clblasStatus", "", params)


_PLAN = SIZE
_DIM, _LAYOUT, _DIRECTION = enum("clfftDim"), enum("clfftLayout"), enum("clfftDirection", I32)
_PER_DIMENSION = array(SIZE, "dim <= CLFFT_3D ? dim : 0")
_SETUP = struct(
    "clfftSetupData", major=U32, minor=U32, patch=U32, debugFlags=flags("clfftDebugFlags")
)
_TRANSPOSE = enum("clblasTranspose")


# fmt: off
def _gemm(letter: str, scalar: Type) -> list[Function]:
    return _blas(
        f"{letter}gemm", "Ex", order=enum("clblasOrder"), transA=_TRANSPOSE, transB=_TRANSPOSE,
        M=SIZE, N=SIZE, K=SIZE, alpha=scalar, A=BUFFER, offA=SIZE, lda=SIZE, B=BUFFER, offB=SIZE,
        ldb=SIZE, beta=scalar, C=BUFFER, offC=SIZE, ldc=SIZE, numCommandQueues=U32,
        commandQueues=array(QUEUE, "numCommandQueues"), numEventsInWaitList=U32,
        eventWaitList=array(EVENT, "numEventsInWaitList"),
        events=out(array(found(EVENT), "numCommandQueues")))


_FUNCTIONS = (
    *_fft("Setup", setupData=pointer(_SETUP)),
    *_fft("Teardown"),
    *_fft("GetVersion", major=out(U32), minor=out(U32), patch=out(U32)),
    *_fft("CreateDefaultPlan", plHandle=out(_PLAN), context=CONTEXT, dim=_DIM,
          clLengths=_PER_DIMENSION,
          after="if (!status && plHandle) remember_layouts(*plHandle, 0, 0);"),
    *_fft("DestroyPlan", plHandle=pointer(_PLAN)),
    *_fft("SetLayout", plHandle=_PLAN, iLayout=_LAYOUT, oLayout=_LAYOUT,
          after="if (!status) remember_layouts(plHandle, iLayout, oLayout);"),
    *_fft("SetPlanBatchSize", plHandle=_PLAN, batchSize=SIZE),
    *_fft("SetPlanDistance", plHandle=_PLAN, iDist=SIZE, oDist=SIZE),
    *_fft("SetPlanInStride", plHandle=_PLAN, dim=_DIM, clStrides=_PER_DIMENSION),
    *_fft("SetPlanOutStride", plHandle=_PLAN, dim=_DIM, clStrides=_PER_DIMENSION),
    *_fft("SetPlanPrecision", plHandle=_PLAN, precision=enum("clfftPrecision")),
    *_fft("SetPlanScale", plHandle=_PLAN, dir=_DIRECTION, scale=FLOAT),
    *_fft("SetResultLocation", plHandle=_PLAN, placeness=enum("clfftResultLocation")),
    *_fft("BakePlan", plHandle=_PLAN, numQueues=U32, commQueueFFT=array(QUEUE, "numQueues"),
          pfn_notify=CALLBACK, user_data=ADDRESS),
    *_fft("GetTmpBufSize", plHandle=_PLAN, buffersize=out(SIZE)),
    *_fft("EnqueueTransform", plHandle=_PLAN, dir=_DIRECTION, numQueuesAndEvents=U32,
          commQueues=array(QUEUE, "numQueuesAndEvents"), numWaitEvents=U32,
          waitEvents=array(EVENT, "numWaitEvents"),
          outEvents=out(array(found(EVENT), "numQueuesAndEvents")),
          inputBuffers=array(BUFFER, "buffers_of(plHandle, PLANAR_INPUT)"),
          outputBuffers=array(BUFFER, "buffers_of(plHandle, PLANAR_OUTPUT)"), tmpBuffer=BUFFER),

    *_blas("Setup"),
    *(Function(name, VOID, {}, role="layer") for name in ("clAmdBlasTeardown", "clblasTeardown")),
    *_gemm("S", FLOAT),
    *_gemm("D", DOUBLE),
    # By value, these travel in the same registers as cl_float2 and cl_double2.
    *_gemm("C", struct("FloatComplex", x=FLOAT, y=FLOAT)),
    *_gemm("Z", struct("DoubleComplex", x=DOUBLE, y=DOUBLE)),
)
# fmt: on

CLMATH = Api(
    name="clmath",
    title="clFFT and clBLAS",
    replays_on="",
    libraries=(("clAmdFftSetup",), ("clfftSetup",), ("clAmdBlasSetup",), ("clblasSetup",)),
    functions=_FUNCTIONS,
    constants=_CONSTANTS,
    objects=dict.fromkeys(("context", "queue", "buffer", "event"), ""),
)
