! Leaves out all that is optional, and then passes arrays with gaps and of wrong shapes.
program shapes
  use smog_chem_mod
  implicit none
  real(8) :: c(NSPEC, 3), spaced(NSPEC + 1, 6), inputs(NINPUT, 3), rconst(NREACT, 3), rstatus(20, 3)
  integer :: ierr(3), istatus(19, 3)

  c = spread(C_INITIAL, 2, 3)
  spaced(:NSPEC, ::2) = c
  inputs(inp_TEMP, :) = 290
  inputs(inp_J_2, :) = 8d-3
  inputs(inp_J_10, :) = 4d-4
  call INTEGRATE(3d4, 3.06d4, c, ierr, inputs)
  print '(3i4, *(es25.17))', ierr, c(ind_O3, 3)
  call INTEGRATE(3d4, 3.06d4, spaced(:NSPEC, ::2), ierr, INPUTS=inputs, RSTATUS_U=rstatus)
  print '(3i4, *(es25.17))', ierr, spaced(ind_O3, 5)
  call INTEGRATE(0d0, 1d0, c(:, :0), ierr(:0), inputs(:, :0))
  rconst = 0
  call INTEGRATE(0d0, 1d0, c(:NVAR, :), ierr, inputs); call expect_refusal
  call INTEGRATE(0d0, 1d0, c, ierr, inputs(:, :2)); call expect_refusal
  call INTEGRATE(0d0, 1d0, c, ierr, RCONST=rconst(2:, :)); call expect_refusal
  call INTEGRATE(0d0, 1d0, c, ierr, inputs, ATOL=[1d0]); call expect_refusal
  call INTEGRATE(0d0, 1d0, c, ierr, inputs, HSTART=[1d0]); call expect_refusal
  call INTEGRATE(0d0, 1d0, c, ierr, inputs, ICNTRL_U=[0]); call expect_refusal
  call INTEGRATE(0d0, 1d0, c, ierr, inputs, ISTATUS_U=istatus); call expect_refusal

contains

  subroutine expect_refusal
    if (any(ierr /= IERR_BAD_ARGUMENTS)) error stop 'a wrong shape was taken'
  end subroutine
end program
