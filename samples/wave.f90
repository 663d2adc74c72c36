! Plucks a string, lets it swing on the device, and prints where its middle is.
!
!   clang-22 -O1 -fPIC -c fortran_shim.c
!   flang-22 -O1 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu wave.f90 \
!       -Xoffload-linker fortran_shim.o -o wave
!   offtrace record -- ./wave
program wave
  implicit none
  integer, parameter :: n = 1000, steps = 200
  real(8), allocatable :: height(:), speed(:)
  integer :: i, step

  allocate (height(n), speed(n))
  height = [(min(i - 1, n - i) / real(n, 8), i = 1, n)]
  speed = 0

  !$omp target enter data map(to: height, speed)
  do step = 1, steps
    !$omp target teams distribute parallel do
    do i = 2, n - 1
      speed(i) = speed(i) + (height(i - 1) - 2 * height(i) + height(i + 1)) / 2
    end do
    !$omp target teams distribute parallel do
    do i = 2, n - 1
      height(i) = height(i) + speed(i)
    end do
  end do
  !$omp target exit data map(from: height) map(delete: speed)

  print '(a, i0, a, f7.4)', 'after ', steps, ' steps: ', height(n / 2)
end program wave
