! A recorder must get right: one descriptor that stands for a new array, of a
! new size, in every round, while the data stays on the device between calls.
! Link with samples/fortran_shim.c.
program reallocate
  implicit none
  real(8), allocatable :: a(:), old(:)
  integer :: i, n, round

  call random_init(repeatable=.false., image_distinct=.true.)
  do round = 1, 3
    n = 100 * round
    allocate (a(n))
    !$omp target enter data map(alloc: a)
    call random_number(a)
    old = a
    !$omp target update to(a)
    a = 0
    !$omp target teams distribute parallel do
    do i = 1, n
      a(i) = 2 * a(i)
    end do
    if (any(a /= 0)) stop 1
    !$omp target exit data map(from: a)
    if (any(a /= 2 * old)) stop 2
    deallocate (a)
  end do
end program reallocate
