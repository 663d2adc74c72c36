! A derived type with two allocatable components, mapped by one directive.
program components
  implicit none
  type grid
    integer :: n
    real(8), allocatable :: u(:), v(:)
  end type
  type(grid) :: g
  allocate(g%u(16), g%v(32))
  g%n = 16; g%u = 1; g%v = 2
  !$omp target enter data map(to: g, g%u, g%v)
  !$omp target
  g%u(1) = g%v(1)
  !$omp end target
  !$omp target exit data map(delete: g%u, g%v)
end program
