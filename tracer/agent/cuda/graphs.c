/* Records a graph's launch as synthetic calls, one for each node, in an order that its edges allow.
 *
 * The nodes are read from the driver when the graph is instantiated or updated. So it does not
 * matter whether it was captured or built by hand.
 */
#include "rules.h"

enum {
    KERNEL, MEMCPY, MEMSET, HOST, CHILD, EMPTY, WAIT_EVENT, RECORD_EVENT,
    SIGNAL_SEMAPHORES, WAIT_SEMAPHORES, ALLOCATE, FREE,
};

/* The start of every version of CUDA_KERNEL_NODE_PARAMS, and then what the later ones add. */
typedef struct {
    void *function;
    uint32_t grid[3], block[3], shared_bytes;
    void **pointers, **extra;
    void *kernel, *context;
} KernelParameters;

typedef struct {
    void *target;
    uint64_t pitch;
    uint32_t value, element_bytes;
    uint64_t width, height;
} FillParameters;

typedef struct {
    uint8_t pool[88], access[16];
    uint64_t size;
    void *address;
} AllocationParameters;

typedef struct {
    uint64_t id;
    uint32_t value[16];
} Attribute;

/* The attributes that change what a kernel does: cooperative, and the cluster's dimensions. */
static const unsigned KEPT_ATTRIBUTES[] = {2, 4};
enum { ATTRIBUTES = sizeof KEPT_ATTRIBUTES / sizeof *KEPT_ATTRIBUTES };

typedef struct {
    CudaNode *nodes;
    size_t count;
} Graph;

struct CudaNode {
    void *handle;
    uint32_t type;
    bool disabled;
    CudaArguments arguments;
    Attribute attributes[ATTRIBUTES];
    unsigned attribute_count;
    Graph child;
    union {
        KernelParameters kernel;
        struct CUDA_MEMCPY3D copy;
        FillParameters fill;
        AllocationParameters allocation;
    };
};

static Graph read_graph(void *graph);

static void clear(Graph graph)
{
    for (size_t i = 0; i < graph.count; i++) {
        free(graph.nodes[i].arguments.bytes);
        clear(graph.nodes[i].child);
    }
    free(graph.nodes);
}

static void free_graph(void *graph)
{
    if (graph)
        clear(*(Graph *)graph);
    free(graph);
}

void cuda_set_kernel_node(CudaNode *node, const void *parameters)
{
    const KernelParameters *given = parameters;
    memcpy(&node->kernel, given, offsetof(KernelParameters, kernel));
    node->kernel.function = given->function ?: given->kernel;
    free(node->arguments.bytes);
    node->arguments =
        cuda_pack_arguments(cuda_kernel(node->kernel.function), given->pointers, given->extra);
}

void cuda_set_copy_node(CudaNode *node, const struct CUDA_MEMCPY3D *copy) { node->copy = *copy; }

void cuda_set_fill_node(CudaNode *node, const void *parameters)
{
    node->fill = *(const FillParameters *)parameters;
}

/* Later calls go on naming the nodes of the graph that was instantiated. */
static void update(Graph *old, void *graph)
{
    Graph new = read_graph(graph);
    for (size_t i = 0; i < LESSER(old->count, new.count); i++) {
        new.nodes[i].handle = old->nodes[i].handle;
        new.nodes[i].disabled = old->nodes[i].disabled;
    }
    clear(*old);
    *old = new;
}

void cuda_set_child_node(CudaNode *node, void *graph) { update(&node->child, graph); }

/* In CUgraphNodeParams, those of the node's type begin at byte 16. */
void cuda_set_node(CudaNode *node, const void *parameters)
{
    const uint8_t *own = (const uint8_t *)parameters + 16;
    if (node->type == KERNEL)
        cuda_set_kernel_node(node, own);
    else if (node->type == MEMCPY)
        cuda_set_copy_node(node, (const void *)(own + 16));
    else if (node->type == MEMSET)
        cuda_set_fill_node(node, own);
    else if (node->type == CHILD)
        cuda_set_child_node(node, *(void *const *)own);
}

void cuda_enable_node(CudaNode *node, bool enabled) { node->disabled = !enabled; }

static void read_kernel_node(CudaNode *node)
{
    KernelParameters parameters = {0};
    if (real_cuGraphKernelNodeGetParams_v2(node->handle, &parameters))
        return;
    cuda_set_kernel_node(node, &parameters);
    for (unsigned i = 0; i < ATTRIBUTES; i++) {
        Attribute attribute = {.id = KEPT_ATTRIBUTES[i]};
        if (!real_cuGraphKernelNodeGetAttribute(node->handle, attribute.id, attribute.value)
            && attribute.value[0])
            node->attributes[node->attribute_count++] = attribute;
    }
}

static void read_node(CudaNode *node)
{
    void *child;
    real_cuGraphNodeGetType(node->handle, &node->type);
    if (node->type == KERNEL)
        read_kernel_node(node);
    else if (node->type == MEMCPY)
        real_cuGraphMemcpyNodeGetParams(node->handle, &node->copy);
    else if (node->type == MEMSET)
        real_cuGraphMemsetNodeGetParams(node->handle, &node->fill);
    else if (node->type == ALLOCATE)
        real_cuGraphMemAllocNodeGetParams(node->handle, &node->allocation);
    else if (node->type == FREE)
        real_cuGraphMemFreeNodeGetParams(node->handle, &node->allocation.address);
    else if (node->type == CHILD && !real_cuGraphChildGraphNodeGetGraph(node->handle, &child))
        node->child = read_graph(child);
    cuda_memory_may_be_unknown |= node->type == ALLOCATE; /* if a launch of it is not recorded */
}

static int by_address(const void *a, const void *b)
{
    uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
    return (first > second) - (first < second);
}

typedef struct {
    void **sorted;
    bool *placed;
    size_t count;
    Graph graph;
} Ordering;

/* Appends the node after all that it depends on. */
static void place(Ordering *ordering, void *handle)
{
    void **found = bsearch(&handle, ordering->sorted, ordering->count, sizeof handle, by_address);
    if (!found || ordering->placed[found - ordering->sorted])
        return;
    ordering->placed[found - ordering->sorted] = true;
    size_t count = 0;
    real_cuGraphNodeGetDependencies_v2(handle, NULL, NULL, &count);
    void **before = allocate(2 * count * sizeof *before); /* and then 8 bytes about each edge */
    if (count)
        real_cuGraphNodeGetDependencies_v2(handle, before, before + count, &count);
    for (size_t i = 0; i < count; i++)
        place(ordering, before[i]);
    free(before);
    CudaNode *node = &ordering->graph.nodes[ordering->graph.count++];
    node->handle = handle;
    read_node(node);
}

static Graph read_graph(void *graph)
{
    size_t count = 0;
    real_cuGraphGetNodes(graph, NULL, &count);
    void **handles = allocate(2 * count * sizeof *handles);
    if (count)
        real_cuGraphGetNodes(graph, handles, &count);
    Ordering ordering = {memcpy(handles + count, handles, count * sizeof *handles), allocate(count),
                         count, {allocate(count * sizeof(CudaNode)), 0}};
    qsort(ordering.sorted, count, sizeof *handles, by_address);
    for (size_t i = 0; i < count; i++)
        place(&ordering, handles[i]);
    free(ordering.placed);
    free(handles);
    return ordering.graph;
}

static Graph *graph_of(void *executable)
{
    Object *object = executable ? find_object(executable) : NULL;
    return object && kind_of(object) == KIND_GRAPH ? object->state : NULL;
}

void cuda_instantiated(void *executable, void *graph)
{
    if (!real_cuGraphNodeGetDependencies_v2)
        return;
    Object *object = track_object(executable, KIND_GRAPH);
    free_graph(object->state);
    object->free_state = free_graph;
    object->state = allocate(sizeof(Graph));
    update(object->state, graph);
}

void cuda_graph_updated(void *executable, void *graph)
{
    if (graph_of(executable))
        update(graph_of(executable), graph);
}

static CudaNode *node_in(const Graph *graph, void *handle)
{
    for (size_t i = 0; graph && i < graph->count; i++) {
        CudaNode *node = &graph->nodes[i];
        if (node->handle == handle || (node = node_in(&node->child, handle)))
            return node;
    }
    return NULL;
}

CudaNode *cuda_graph_node(void *executable, void *handle)
{
    return node_in(graph_of(executable), handle);
}

static void expand_kernel(Thread *t, CudaNode *node, void *stream)
{
    const KernelParameters *k = &node->kernel;
    struct CUlaunchConfig config = {
        k->grid[0], k->grid[1], k->grid[2], k->block[0], k->block[1], k->block[2],
        k->shared_bytes, stream, node->attributes, node->attribute_count,
    };
    void *extra[] = {(void *)1, node->arguments.bytes, (void *)2, &node->arguments.size, NULL};
    if (is_mid_run(t))
        cuda_prepare_arguments(t, stream, k->function, node->arguments);
    synthetic_cuLaunchKernelEx(t, NULL, &config, k->function, NULL, extra);
}

static void expand_copy(Thread *t, struct CUDA_MEMCPY3D *copy, void *stream)
{
    cuda_prepare_copy(t, stream, cuda_3d(t, copy));
    synthetic_cuMemcpy3DAsync_v2(t, NULL, copy, stream);
}

static void expand_fill(Thread *t, FillParameters f, void *stream)
{
    cuda_prepare_copy(t, stream, (CudaEnds){.target = cuda_rows(f.target, f.width * f.element_bytes, f.height, f.pitch)});
    if (f.element_bytes == 1)
        synthetic_cuMemsetD2D8Async(t, NULL, f.target, f.pitch, f.value, f.width, f.height, stream);
    else if (f.element_bytes == 2)
        synthetic_cuMemsetD2D16Async(t, NULL, f.target, f.pitch, f.value, f.width, f.height, stream);
    else
        synthetic_cuMemsetD2D32Async(t, NULL, f.target, f.pitch, f.value, f.width, f.height, stream);
}

/* False if it has a node that no call can stand for. */
static bool expand(Thread *t, const Graph *graph, void *stream)
{
    bool is_whole = true;
    for (CudaNode *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        AllocationParameters *memory = &node->allocation;
        if (node->disabled)
            continue;
        if (node->type == KERNEL)
            expand_kernel(t, node, stream);
        else if (node->type == MEMCPY)
            expand_copy(t, &node->copy, stream);
        else if (node->type == MEMSET)
            expand_fill(t, node->fill, stream);
        else if (node->type == HOST)
            cuda_host_code_runs_in_expansion();
        else if (node->type == CHILD)
            is_whole &= expand(t, &node->child, stream);
        else if (node->type == ALLOCATE)
            synthetic_cuMemAllocAsync(t, NULL, &memory->address, memory->size, stream);
        else if (node->type == FREE)
            synthetic_cuMemFreeAsync(t, NULL, memory->address, stream);
        else if (node->type > FREE)
            is_whole = false;
    }
    return is_whole;
}

static uint64_t selected_launches(const Graph *graph)
{
    uint64_t count = 0;
    for (const CudaNode *node = graph->nodes; node < graph->nodes + graph->count; node++)
        if (!node->disabled)
            count += node->type == KERNEL ? cuda_is_selected(node->kernel.function) : selected_launches(&node->child);
    return count;
}

LaunchCount cuda_count_graph(void *executable, void *stream)
{
    const Graph *graph = graph_of(executable);
    return graph && cuda_launch_counts(stream) ? cuda_count_launches(selected_launches(graph)) : UNCOUNTED;
}

void cuda_expand_graph(Thread *t, void *executable, void *stream)
{
    const Graph *graph = graph_of(executable);
    if (!cuda_program(t) || !executable || cuda_is_capturing(stream))
        return;
    cuda_begin_expansion(stream);
    if (!graph)
        put_gap(t, "the nodes of a graph are unknown, since it is older than the recording");
    else if (!expand(t, graph, stream))
        put_gap(t, "a graph has conditional nodes or memory operations, which are not captured");
}
