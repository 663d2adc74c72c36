! A recorder must get right: an allocatable component, whose descriptor lies
! inside another mapped object.
! Link with samples/fortran_shim.c.
program derived_type
  implicit none
  integer, parameter :: n = 200
  type field
    real(8) :: shift
    real(8), allocatable :: values(:)
  end type field
  type(field) :: f
  real(8) :: old(n)
  integer :: i

  allocate (f%values(n))
  call random_init(repeatable=.false., image_distinct=.true.)
  call random_number(f%shift)
  call random_number(f%values)
  old = f%values

  !$omp target map(to: f%shift) map(tofrom: f%values)
  do i = 1, n
    f%values(i) = f%values(i) + f%shift
  end do
  !$omp end target

  if (any(f%values /= old + f%shift)) stop 1
end program derived_type
