// A captured graph that is launched with new input and then updated, and one built by hand whose
// node is changed and disabled.
#include <algorithm>

#include "check.cuh"

// With no `scratch`, the graph allocates its own.
static cudaGraph_t capture(cudaStream_t stream, int *staging, int *scratch, int factor)
{
    const bool allocates = !scratch;
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    if (allocates)
        CHECK(cudaMallocAsync(&scratch, BYTES, stream));
    CHECK(cudaMemcpyAsync(scratch, staging, BYTES, cudaMemcpyDefault, stream));
    CHECK(cudaMemsetAsync(scratch, 0, sizeof(int), stream));
    scale<<<BLOCKS, THREADS, 0, stream>>>(scratch, scratch, factor);
    CHECK(cudaMemcpyAsync(staging + N, scratch, BYTES, cudaMemcpyDefault, stream));
    if (allocates)
        CHECK(cudaFreeAsync(scratch, stream));
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

static void captured(cudaStream_t stream)
{
    int *staging, *scratch = on_device(random_values());
    cudaGraphExec_t executable;
    cudaGraphExecUpdateResultInfo outcome;
    CHECK(cudaMallocHost(&staging, 2 * BYTES));
    CHECK(cudaGraphInstantiate(&executable, capture(stream, staging, scratch, 2)));
    for (int factor : {2, 2, 7, 9}) {
        if (factor == 7)
            CHECK(cudaGraphExecUpdate(executable, capture(stream, staging, scratch, 7), &outcome));
        if (factor == 9)
            CHECK(cudaGraphInstantiate(&executable, capture(stream, staging, nullptr, 9)));
        Values input = random_values();
        std::copy(input.begin(), input.end(), staging);
        CHECK(cudaGraphLaunch(executable, stream));
        CHECK(cudaStreamSynchronize(stream));
        EXPECT_EACH(staging[N + i] == (i ? factor * input[i] : 0));
    }
}

static void built_by_hand(cudaStream_t stream)
{
    Values input = random_values();
    int *a = on_device(input), *b = on_device(input), factor = 3;
    void *in_place[] = {&a, &a, &factor}, *across[] = {&b, &a, &factor};
    cudaKernelNodeParams kernel = {reinterpret_cast<void *>(scale), BLOCKS, THREADS, 0, across};
    cudaGraph_t graph;
    cudaGraphNode_t first, second;
    cudaGraphExec_t executable;
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddKernelNode(&second, graph, nullptr, 0, &kernel));
    kernel.kernelParams = in_place;
    CHECK(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &kernel));
    CHECK(cudaGraphAddDependencies(graph, &first, &second, nullptr, 1));
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphLaunch(executable, stream));
    factor = 5;
    CHECK(cudaGraphExecKernelNodeSetParams(executable, first, &kernel));
    CHECK(cudaGraphLaunch(executable, stream));
    CHECK(cudaGraphNodeSetEnabled(executable, first, 0));
    CHECK(cudaGraphLaunch(executable, stream));
    Values result = from_device(b);
    EXPECT_EACH(result[i] == 45 * input[i]);
}

int main()
{
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    captured(stream);
    built_by_hand(stream);
}
