! A recorder must get right: allocatable arrays. Each travels as a descriptor
! that holds a host address, plus the data that it is attached to.
! Link with samples/fortran_shim.c.
program allocatable
  implicit none
  integer, parameter :: n = 24
  real(8), allocatable :: x(:), grid(:, :), old(:, :)
  integer :: i, j

  allocate (x(-3:n-4), grid(n, n))
  call random_init(repeatable=.false., image_distinct=.true.)
  call random_number(x)
  call random_number(grid)
  old = grid

  !$omp target teams distribute parallel do collapse(2) map(to: x) map(tofrom: grid)
  do j = 1, n
    do i = 1, n
      grid(i, j) = grid(i, j) + x(i - 4)
    end do
  end do

  if (any(grid /= old + spread(x, 2, n))) stop 1
end program allocatable
