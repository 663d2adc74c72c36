/* A recorder must take a read's bytes before a later blocking call on its in-order queue returns,
 * though that call is about another buffer.
 */
#include "completion.h"

static void await_read(Device *dev, cl_event read)
{
    (void)read;
    check_round_trip(dev);
}

int main(void)
{
    return check_route(await_read, WITHOUT_EVENT);
}
