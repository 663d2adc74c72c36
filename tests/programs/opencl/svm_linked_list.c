/* A list in fine-grained shared memory that a kernel reverses. The pointers are both input and
 * output, so a replayer that moves the allocation must translate them in both directions.
 */
#include "support.h"

enum { NODES = 64 };

typedef struct Node { struct Node *next; cl_ulong value; } Node;

static const char *source =
    "typedef struct Node { global struct Node *next; ulong value; } Node;\n"
    "kernel void reverse(global Node *node) {\n"
    "    global Node *previous = 0;\n"
    "    while (node) {\n"
    "        global Node *next = node->next;\n"
    "        node->next = previous;\n"
    "        node->value += previous ? previous->value : 0;\n"
    "        previous = node;\n"
    "        node = next;\n"
    "    }\n"
    "}\n";

int main(void)
{
    Device dev = open_device();
    require_svm(&dev, CL_DEVICE_SVM_FINE_GRAIN_BUFFER);
    cl_kernel kernel = build_kernel(&dev, source, "reverse", NULL);
    Node *nodes = new_svm(&dev, CL_MEM_SVM_FINE_GRAIN_BUFFER, NODES * sizeof *nodes);
    cl_ulong sums[NODES], sum = 0;
    for (int i = 0; i < NODES; i++) {
        nodes[i] = (Node){i + 1 < NODES ? &nodes[i + 1] : NULL, random_uint()};
        sums[i] = sum += nodes[i].value;
    }

    CHECK(clSetKernelArgSVMPointer(kernel, 0, nodes));
    CHECK(clEnqueueTask(dev.queue, kernel, NO_EVENTS));
    CHECK(clFinish(dev.queue));
    for (int i = 0; i < NODES; i++)
        EXPECT(nodes[i].value == sums[i] && nodes[i].next == (i ? &nodes[i - 1] : NULL));

    clSVMFree(dev.context, nodes);
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
