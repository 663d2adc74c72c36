/* With MOCK_LAGGING_READS set, a read's status never catches up with the read. */
#include "driver.h"

static cl_int get_info(cl_event event, cl_event_info name, size_t size, void *value,
                       size_t *size_ret)
{
    cl_command_type type = 0;
    pocl.clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && type == CL_COMMAND_READ_BUFFER)
        return ANSWER(cl_int, CL_RUNNING);
    return pocl.clGetEventInfo(event, name, size, value, size_ret);
}

void add_events(cl_icd_dispatch *table)
{
    if (getenv("MOCK_LAGGING_READS"))
        table->clGetEventInfo = get_info;
}
