! Arrays that Flang maps without a name: an allocatable, and one of a fixed shape.
! The second launch makes a NaN at w(3,5).
program shapes
  implicit none
  real(8), allocatable :: w(:, :)
  real :: fixed(0:3, -1:1)
  real(8) :: factor
  integer :: i, j, step

  allocate (w(16, 2:9))
  do j = 2, 9
    w(:, j) = [(100 * j + i, i = 1, 16)]
  end do
  fixed = 1
  do step = 1, 2
    factor = 4 - 3 * step
    !$omp target
    w(3, 5) = w(3, 5) * sqrt(factor)
    fixed(2, 0) = fixed(2, 0) + 1
    !$omp end target
  end do
end program shapes
