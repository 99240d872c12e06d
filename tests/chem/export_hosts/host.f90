! Reads a case, integrates it in blocks on OpenMP's threads, and writes the results. host.c does the same.
program host
  use smog_chem_mod
  implicit none
  integer :: cells, block, has_inputs, has_rconst, has_hstart, icntrl(20), first, code, unit
  real(8) :: tin, tout, memory, rcntrl(20), atol(NVAR), rtol(NVAR)
  real(8), allocatable, target :: c(:, :), inputs(:, :), rconst(:, :), hstart(:), rstatus(:, :), updated(:, :)
  integer, allocatable :: ierr(:), istatus(:, :)

  open (newunit=unit, file='case', access='stream')
  read (unit) cells, block, has_inputs, has_rconst, has_hstart, icntrl, tin, tout, memory, rcntrl, atol, rtol
  allocate (c(NSPEC, cells), inputs(NINPUT, cells), rconst(NREACT, cells), hstart(cells))
  allocate (ierr(cells), istatus(20, cells), rstatus(20, cells), updated(NREACT, cells))
  read (unit) c, inputs, rconst, hstart
  updated = 0
  call Update_RCONST(tin, c, updated, code, inputs, memory)
  !$omp parallel do schedule(dynamic)
  do first = 1, cells, block
    call advance(first, min(first + block - 1, cells))
  end do
  open (newunit=unit, file='results', access='stream', status='replace')
  write (unit) c, rstatus, updated, istatus, ierr, code

contains

  subroutine advance(first, last)
    integer, intent(in) :: first, last
    real(8), pointer :: some_inputs(:, :), some_rconst(:, :), some_hstart(:)

    nullify (some_inputs, some_rconst, some_hstart) ! which then count as absent
    if (has_inputs == 1) some_inputs => inputs(:, first:last)
    if (has_rconst == 1) some_rconst => rconst(:, first:last)
    if (has_hstart == 1) some_hstart => hstart(first:last)
    call INTEGRATE(tin, tout, c(:, first:last), ierr(first:last), some_inputs, some_rconst, atol, rtol, icntrl, &
                   rcntrl, some_hstart, istatus(:, first:last), rstatus(:, first:last), memory)
  end subroutine
end program
