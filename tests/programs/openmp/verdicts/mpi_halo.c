// Two ranks exchange halos between device addresses, as with GPU-aware MPI. The message is only
// awaited after the next kernel, and lands in a block that was never sent.
// Build flags: -l:libmpi.so.40
#include "../check.h"

// Open MPI's, without its development package.
typedef void *MPI_Request;
extern char ompi_mpi_comm_world, ompi_mpi_int;
#define MPI_COMM_WORLD &ompi_mpi_comm_world
#define MPI_INT &ompi_mpi_int
int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Comm_rank(void *, int *);
int MPI_Irecv(void *, int, void *, int, int, void *, MPI_Request *);
int MPI_Send(void *, int, void *, int, int, void *), MPI_Wait(MPI_Request *, void *);

int main(void) {
  int rank, *u = random_array(N), *halo = random_array(2);
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  u[N - 2] = 0;
#pragma omp target data map(u[0 : N]) map(alloc : halo[0 : 2])
  for (int step = 0; step < 3; step++) {
    MPI_Request request;
#pragma omp target data use_device_ptr(u, halo)
    {
      MPI_Irecv(halo, 2, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
      MPI_Send(u + N - 2, 2, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    }
#pragma omp target
    for (int i = 1; i < N; i++)
      u[i] += u[0];
    MPI_Wait(&request, NULL);
#pragma omp target
    u[0] = halo[0] + halo[1];
  }
  MPI_Finalize();
}
