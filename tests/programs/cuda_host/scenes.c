/* Small programs for the test driver: `scenes IMAGE NAME`. Each checks its own results. */
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) || (fprintf(stderr, "line %d failed\n", __LINE__), exit(1), 0))
#define CHECK(call) (void)EXPECT((call) == CUDA_SUCCESS)
#define EXPECT_EACH(condition)  \
    for (int i = 0; i < N; i++) \
    (void)EXPECT(condition)
#define AT(pointer) ((CUdeviceptr)(pointer))

enum { N = 2048, THREADS = 64, BYTES = N * sizeof(int) };

static CUcontext context;
static CUmodule module;
static CUfunction scale_kernel;
static int input[N], result[N];

static CUdeviceptr uploaded(void)
{
    CUdeviceptr memory;
    CHECK(cuMemAlloc(&memory, BYTES));
    CHECK(cuMemcpy(memory, AT(input), BYTES));
    return memory;
}

static void download(CUdeviceptr memory) { CHECK(cuMemcpy(AT(result), memory, BYTES)); }

static void scale(CUdeviceptr out, CUdeviceptr in, int factor, CUstream stream)
{
    void *arguments[] = {&out, &in, &factor};
    CHECK(cuLaunchKernel(scale_kernel, N / THREADS, 1, 1, THREADS, 1, 1, 0, stream, arguments, NULL));
}

static CUstream new_stream(void)
{
    CUstream stream;
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static void plain(void)
{
    CUdeviceptr in = uploaded(), out;
    CHECK(cuMemAlloc(&out, BYTES));
    scale(out, in, 2, NULL);
    CHECK(cuMemFree(in));
    CHECK(cuMemsetD32(out, 9, 1));
    scale(out, out, 3, NULL);
    download(out);
    EXPECT_EACH(result[i] == (i ? 6 * input[i] : 27));
}

static void add_one(void *staging)
{
    usleep(20000);
    for (int i = 0; i < N; i++)
        ((int *)staging)[i]++;
}

/* A copy's source changes after the call, and its target just after the program has seen its end. */
static void *through_staging(void *unused)
{
    int *staging;
    CUevent staged;
    CHECK(cuCtxSetCurrent(context));
    CUdeviceptr a = uploaded(), b = uploaded();
    CUstream first = new_stream(), second = new_stream();
    CHECK(cuMemAllocHost((void **)&staging, BYTES));
    CHECK(cuEventCreate(&staged, 0));
    scale(a, a, 2, first);
    CHECK(cuMemcpyAsync(AT(staging), a, BYTES, first));
    CHECK(cuLaunchHostFunc(first, add_one, staging));
    CHECK(cuEventRecord(staged, first));
    CHECK(cuStreamWaitEvent(second, staged, 0));
    CHECK(cuMemcpyAsync(b, AT(staging), BYTES, second));
    scale(b, b, 3, second);
    CHECK(cuMemcpyAsync(AT(staging), b, BYTES, second));
    while (cuStreamQuery(second) == CUDA_ERROR_NOT_READY)
        usleep(1000);
    EXPECT_EACH(staging[i] == 3 * (2 * input[i] + 1));
    memset(staging, 0, BYTES);
    return unused;
}

static void streams(void)
{
    pthread_t other;
    pthread_create(&other, NULL, through_staging, NULL);
    through_staging(NULL);
    pthread_join(other, NULL);
}

/* Small downloads into one place. The first is slow to end, and the others seem to take no time. */
static void scalars(void)
{
    int *few;
    CUdeviceptr values = uploaded();
    CHECK(cuMemAllocHost((void **)&few, BYTES));
    for (int turn = 0; turn < 8; turn++) {
        scale(values, values, 2, NULL);
        CHECK(cuMemcpyAsync(AT(few), values, 8 * sizeof *few, NULL));
        CHECK(cuStreamSynchronize(NULL));
        (void)EXPECT(few[7] == input[7] << (turn + 1));
        memset(few, 0, BYTES);
        setenv("TEST_DRIVER_ALWAYS_READY", "1", 0);
    }
}

static void negate_indirectly(CUdeviceptr pointer)
{
    CUfunction kernel;
    CUlaunchConfig config = {N / THREADS, 1, 1, THREADS, 1, 1, 0, NULL, NULL, 0};
    CHECK(cuModuleGetFunction(&kernel, module, "negate_indirectly"));
    CHECK(cuLaunchKernelEx(&config, kernel, (void *[]){&pointer}, NULL));
}

static void stored_pointer(void)
{
    CUdeviceptr values = uploaded(), table = uploaded();
    CHECK(cuMemcpy(table, AT(&values), sizeof values));
    negate_indirectly(table);
    download(values);
    EXPECT_EACH(result[i] == -input[i]);
}

static void managed(void)
{
    int *values, **pinned;
    CHECK(cuMemAllocManaged((CUdeviceptr *)&values, BYTES, CU_MEM_ATTACH_GLOBAL));
    CHECK(cuMemAllocHost((void **)&pinned, sizeof *pinned));
    memcpy(*pinned = values, input, BYTES);
    negate_indirectly(AT(pinned));
    scale(AT(values), AT(values), 2, NULL);
    CHECK(cuCtxSynchronize());
    values[0] = -2;
    scale(AT(values), AT(values), 3, NULL);
    CHECK(cuCtxSynchronize());
    EXPECT_EACH(values[i] == -6 * (i ? input[i] : 1));
}

static void global(void)
{
    CUdeviceptr bias, values = uploaded();
    CHECK(cuModuleGetGlobal(&bias, NULL, module, "bias"));
    CHECK(cuMemcpy(bias, AT(input), sizeof(int)));
    scale(values, values, 2, NULL);
    download(values);
    EXPECT_EACH(result[i] == 2 * input[i] + input[0]);
}

static void strided(void)
{
    CUdeviceptr values = uploaded();
    scale(values, values, 2, NULL);
    CUDA_MEMCPY2D every_other = {
        .srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = values, .srcPitch = 2 * sizeof(int),
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED, .dstDevice = AT(result), .dstPitch = 4 * sizeof(int),
        .WidthInBytes = sizeof(int), .Height = N / 4,
    };
    CHECK(cuMemcpy2DUnaligned(&every_other));
    EXPECT_EACH(result[i] == (i % 4 ? 0 : 2 * input[i / 2]));
}

static void graph(void)
{
    int *staging, factor = 5;
    size_t count;
    CUgraph captured;
    CUgraphExec executable;
    CUgraphNode nodes[4];
    CUdeviceptr values = uploaded();
    CUstream stream = new_stream();
    CHECK(cuMemAllocHost((void **)&staging, 2 * BYTES));
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(cuMemcpyAsync(values, AT(staging), BYTES, stream));
    CHECK(cuMemsetD32Async(values, 0, 1, stream));
    scale(values, values, 2, stream);
    CHECK(cuMemcpyAsync(AT(staging + N), values, BYTES, stream));
    CHECK(cuStreamEndCapture(stream, &captured));
    CHECK(cuGraphInstantiateWithFlags(&executable, captured, 0));
    CHECK(cuGraphGetNodes(captured, nodes, &count));
    for (int round = 0; round < 3; round++) {
        CUDA_KERNEL_NODE_PARAMS changed = {
            scale_kernel, N / THREADS, 1, 1, THREADS, 1, 1, .kernelParams = (void *[]){&values, &values, &factor},
        };
        if (round == 2)
            CHECK(cuGraphExecKernelNodeSetParams(executable, nodes[1], &changed));
        for (int i = 0; i < N; i++)
            staging[i] = input[i] + round;
        CHECK(cuGraphLaunch(executable, stream));
        CHECK(cuStreamSynchronize(stream));
        EXPECT_EACH(staging[N + i] == (i ? (round == 2 ? 5 : 2) * (input[i] + round) : 0));
    }
}

static void fault(void)
{
    CUdeviceptr values = uploaded();
    scale(values, values, 2, NULL);
    scale(0, values, 2, NULL);
    (void)EXPECT(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void texture(void)
{
    CUtexObject object;
    CHECK(cuTexObjectCreate(&object, NULL, NULL, NULL));
    plain();
}

CUresult cuNewerThanTheTable(int *place);

static void future(void)
{
    int answer;
    CUresult (*function)(int *);
    CHECK(cuGetProcAddress("cuFromTheFuture", (void **)&function, 99000, 0, NULL));
    CHECK(function(&answer));
    CHECK(cuNewerThanTheTable(&answer));
    (void)EXPECT(answer == 6);
    plain();
}

/* Arrays among other data in one allocation, as PyTorch keeps them. Launch 1 repeats launch 0, and
 * launch 2 makes a NaN. */
static void pool(void)
{
    enum { POOL = 1 << 20, IN = 1 << 18, OUT = IN + BYTES, FLOATS = 3 << 18, ROOTS = FLOATS + BYTES };
    static char others[POOL];
    static float floats[N];
    CUdeviceptr memory;
    CUfunction root;
    srand(1);
    for (int i = 0; i < POOL; i++)
        others[i] = rand();
    for (int i = 0; i < N; i++)
        input[i] = i + 1, floats[i] = i == 7 ? -1 : i + 1;
    CHECK(cuMemAlloc(&memory, POOL));
    CHECK(cuMemcpy(memory, AT(others), POOL));
    CHECK(cuMemcpy(memory + IN, AT(input), BYTES));
    CHECK(cuMemcpy(memory + FLOATS, AT(floats), BYTES));
    for (int round = 0; round < 2; round++)
        scale(memory + OUT, memory + IN, 2, NULL);
    CHECK(cuModuleGetFunction(&root, module, "root"));
    CUdeviceptr from = memory + FLOATS, to = memory + ROOTS;
    CHECK(cuLaunchKernel(root, N / THREADS, 1, 1, THREADS, 1, 1, 0, NULL, (void *[]){&to, &from}, NULL));
    download(memory + OUT);
}

/* As JAX's. One launch has an argument that only looks like an address far into it. */
static void huge_pool(void)
{
    enum { POOL = 1100 << 20, OUT = 3 << 20, SPILL = 100 << 20, FAR = 1000 << 20 };
    CUdeviceptr memory;
    CUfunction copy_at;
    CHECK(cuMemAlloc(&memory, POOL));
    CHECK(cuMemcpy(memory, AT(input), BYTES));
    CHECK(cuModuleGetFunction(&copy_at, module, "copy_at"));
    CUdeviceptr out = memory + OUT, unused = memory + FAR + 1;
    for (size_t offset = 0; offset <= SPILL; offset += SPILL) {
        void *arguments[] = {&out, &memory, &offset, &unused};
        CHECK(cuLaunchKernel(copy_at, N / THREADS, 1, 1, THREADS, 1, 1, 0, NULL, arguments, NULL));
        scale(out, out, 2, NULL);
    }
    download(out + SPILL);
    EXPECT_EACH(result[i] == input[i]);
}

/* Allocates until one allocation begins where another ends. Gives the lower one. */
static CUdeviceptr neighbours(void)
{
    for (CUdeviceptr last = uploaded(), next;; last = next)
        if ((next = uploaded()) + BYTES == last || last + BYTES == next)
            return next < last ? next : last;
}

static void end_pointer(void)
{
    CUfunction kernel;
    CUdeviceptr start = neighbours(), end = start + BYTES;
    CHECK(cuModuleGetFunction(&kernel, module, "negate_range"));
    CHECK(cuLaunchKernel(kernel, N / THREADS, 1, 1, THREADS, 1, 1, 0, NULL, (void *[]){&start, &end}, NULL));
    download(start);
    EXPECT_EACH(result[i] == -input[i]);
}

/* An overrun into the input, a read of unwritten memory, and a block that is too large. */
static void mistakes(void)
{
    CUdeviceptr out = neighbours(), in = out + BYTES, unwritten;
    scale(out + 12 * sizeof(int), in, 2, NULL);
    CHECK(cuMemAlloc(&unwritten, BYTES + 4));
    scale(unwritten, unwritten, 2, NULL);
    download(unwritten);
    (void)EXPECT(cuLaunchKernel(scale_kernel, 1, 1, 1, N, 1, 1, 0, NULL, (void *[]){&out, &in, input}, NULL));
}

/* A reset gives the context fresh globals. */
static void reset(void)
{
    global();
    for (CUdevice device, i = 0; i < 12000; i++) /* as often as PyTorch asks */
        CHECK(cuCtxGetDevice(&device));
    CHECK(cuDevicePrimaryCtxReset(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    plain();
}

/* Rounds of five launches, on state of every kind that is set up only once. If STOP names a file,
 * it prints a line and goes on until that exists. */
static void loop(void)
{
    enum { PAGE = 1 << 16 };
    int *managed_values, expected[N];
    CUgraph captured;
    CUgraphExec executable;
    CUdeviceptr bias, aliases, values = uploaded(), table = uploaded();
    CUmemGenericAllocationHandle physical;
    CUstream stream = new_stream();
    CHECK(cuModuleGetGlobal(&bias, NULL, module, "bias"));
    CHECK(cuMemsetD32(bias, 1, 1));
    CHECK(cuMemcpy(table, AT(&values), sizeof values));
    CHECK(cuMemAllocManaged((CUdeviceptr *)&managed_values, BYTES, CU_MEM_ATTACH_GLOBAL));
    CHECK(cuMemAddressReserve(&aliases, 3 * PAGE, 0, 0, 0));
    CHECK(cuMemCreate(&physical, PAGE, &(CUmemAllocationProp){0}, 0));
    CUdeviceptr alias = aliases + (PAGE - aliases % PAGE) % PAGE;
    for (int i = 0; i < 2; i++) {
        CHECK(cuMemMap(alias + i * PAGE, PAGE, 0, physical, 0));
        CHECK(cuMemSetAccess(alias + i * PAGE, PAGE, &(CUmemAccessDesc){.flags = 3}, 1));
    }
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    scale(alias, values, 1, stream);
    scale(values, alias + PAGE, 1, stream);
    CHECK(cuStreamEndCapture(stream, &captured));
    CHECK(cuGraphInstantiateWithFlags(&executable, captured, 0));
    memcpy(expected, input, BYTES);
    const char *stop = getenv("STOP");
    FILE *fatbin = stop && getenv("FATBIN") ? fopen(getenv("FATBIN"), "rb") : NULL;
    (void)EXPECT(!fatbin || fread(malloc(1 << 20), 1, 1 << 20, fatbin)); /* for an attach to find */
    for (int round = 0; stop ? access(stop, F_OK) != 0 : round < 4; round++) {
        negate_indirectly(table);
        CHECK(cuCtxSynchronize());
        scale(AT(managed_values), values, 1, stream);
        scale(values, AT(managed_values), 1, stream);
        if (!stop || getenv("WITH_GRAPH"))
            CHECK(cuGraphLaunch(executable, stream));
        CHECK(cuStreamSynchronize(stream));
        download(values);
        EXPECT_EACH(result[i] == (expected[i] = (!stop || getenv("WITH_GRAPH") ? 4 : 2) - expected[i]));
        if (stop && !round)
            puts("running"), fflush(stdout);
        usleep(stop ? 10000 : 0);
    }
}

/* A window of launch 0 closes while an upload waits for its source. */
static void late_upload(void)
{
    int *staging;
    CUdeviceptr values = uploaded();
    CHECK(cuMemAllocHost((void **)&staging, BYTES));
    scale(values, values, 2, NULL);
    for (int i = 0; i < 8; i++)
        CHECK(cuLaunchHostFunc(NULL, add_one, staging));
    CHECK(cuMemcpyAsync(values, AT(staging), BYTES, NULL));
    scale(values, values, 2, NULL);
    download(values);
}

/* Launch 1 runs while another stream is being captured. */
static void beside_capture(void)
{
    CUgraph captured;
    CUdeviceptr values = uploaded();
    CUstream capturing = new_stream(), running = new_stream();
    scale(values, values, 2, running);
    CHECK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
    scale(values, values, 5, capturing);
    scale(values, values, 3, running);
    CHECK(cuStreamEndCapture(capturing, &captured));
    download(values);
    EXPECT_EACH(result[i] == 6 * input[i]);
}

/* Memory from a stream's pool, and memory that exists only while a graph runs. */
static void stream_ordered(void)
{
    CUgraph captured;
    CUgraphExec executable;
    CUdeviceptr values, scratch;
    CUstream stream = new_stream();
    CHECK(cuMemAllocAsync(&values, BYTES, stream));
    CHECK(cuMemcpyAsync(values, AT(input), BYTES, stream));
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(cuMemAllocAsync(&scratch, BYTES, stream));
    scale(scratch, values, 2, stream);
    scale(values, scratch, 3, stream);
    CHECK(cuMemFreeAsync(scratch, stream));
    CHECK(cuStreamEndCapture(stream, &captured));
    CHECK(cuGraphInstantiateWithFlags(&executable, captured, 0));
    for (int round = 0; round < 2; round++)
        CHECK(cuGraphLaunch(executable, stream));
    download(values);
    EXPECT_EACH(result[i] == 36 * input[i]);
}

static void two_gpus(void)
{
    CUcontext second;
    CUfunction all_reduce;
    CUdeviceptr here = uploaded();
    scale(here, here, 2, NULL);
    CHECK(cuDevicePrimaryCtxRetain(&second, 1));
    CHECK(cuCtxSetCurrent(second));
    CUdeviceptr there = uploaded();
    scale(there, here, 3, NULL);
    download(there);
    CHECK(cuModuleGetFunction(&all_reduce, module, "ncclDevKernel_AllReduce"));
    CHECK(cuLaunchKernel(all_reduce, N / THREADS, 1, 1, THREADS, 1, 1, 0, NULL, (void *[]){&there}, NULL));
    download(there);
    EXPECT_EACH(result[i] == 12 * input[i]);
}

#define SCENE(name) {#name, name}

static const struct {
    const char *name;
    void (*run)(void);
} SCENES[] = {
    SCENE(plain), SCENE(streams), SCENE(stored_pointer), SCENE(managed), SCENE(global),
    SCENE(strided), SCENE(graph), SCENE(fault), SCENE(texture), SCENE(future), SCENE(pool),
    SCENE(huge_pool), SCENE(end_pointer), SCENE(mistakes),
    SCENE(reset), SCENE(loop), SCENE(beside_capture), SCENE(two_gpus),
    SCENE(stream_ordered), SCENE(late_upload), SCENE(scalars),
};

int main(int count, char **words)
{
    static char image[1 << 20];
    FILE *file = count == 3 ? fopen(words[1], "rb") : NULL;
    (void)EXPECT(file && fread(image, 1, sizeof image, file) && getrandom(input, BYTES, 0) == BYTES);
    for (int i = 0; i < N; i++)
        input[i] = 1 + (input[i] & 1023);
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, image));
    memset(image, 0, sizeof image); /* the program need not keep it */
    CHECK(cuModuleGetFunction(&scale_kernel, module, "scale"));
    for (size_t i = 0; i < sizeof SCENES / sizeof *SCENES; i++)
        if (strcmp(words[2], SCENES[i].name) == 0)
            return SCENES[i].run(), 0;
    return 2;
}
