! A recorder must get right: a module's allocatable array and global, and a
! section that reaches a procedure as an assumed-shape argument.
! Link with samples/fortran_shim.c.
module grid
  implicit none
  real(8), allocatable :: cells(:)
  real(8) :: shift
  !$omp declare target(shift)
contains
  subroutine lift(part)
    real(8), intent(inout) :: part(:)
    integer :: i, n
    n = size(part)
    !$omp target map(tofrom: part)
    do i = 1, n
      part(i) = part(i) + shift
    end do
    !$omp end target
  end subroutine lift
end module grid

program module_arrays
  use grid
  implicit none
  real(8) :: old(100)

  allocate (cells(100))
  call random_init(repeatable=.false., image_distinct=.true.)
  call random_number(cells)
  call random_number(shift)
  old = cells
  !$omp target update to(shift)
  !$omp target data map(tofrom: cells)
  call lift(cells(21:60))
  !$omp end target data
  old(21:60) = old(21:60) + shift
  if (any(cells /= old)) stop 1
end program module_arrays
