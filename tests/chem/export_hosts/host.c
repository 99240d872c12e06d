/* Reads a case, integrates it in one call, and writes the results. host.f90 does the same. */
#include <stdio.h>
#include <stdlib.h>

#include "smog_chem.h"

static void *take(FILE *file, size_t count, size_t size) {
  void *values = calloc(count + 1, size);
  if (file && fread(values, size, count, file) != count) exit(1);
  return values;
}

int main(void) {
  FILE *in = fopen("case", "rb"), *out = fopen("results", "wb");
  int *head = (int *)take(in, 5, 4), *icntrl = (int *)take(in, 20, 4), cells = head[0];
#define REALS(file, count) (double *)take(file, count, 8)
  double *numbers = REALS(in, 3), *rcntrl = REALS(in, 20), *atol = REALS(in, smog_NVAR), *rtol = REALS(in, smog_NVAR);
  double *c = REALS(in, cells * smog_NSPEC), *inputs = REALS(in, cells * smog_NINPUT);
  double *rconst = REALS(in, cells * smog_NREACT), *hstart = REALS(in, cells);
  double *rstatus = REALS(0, cells * 20), *updated = REALS(0, cells * smog_NREACT);
  int *istatus = (int *)take(0, cells * 20, 4), *ierr = (int *)take(0, cells, 4), first_failure = smog_IERR_SUCCESS;

  int code = smog_update_rconst(cells, numbers[0], c, inputs, updated, (long long)numbers[2]);
  int outcome = smog_integrate(cells, numbers[0], numbers[1], c, ierr, head[2] ? inputs : 0, head[3] ? rconst : 0, atol,
                               rtol, icntrl, rcntrl, head[4] ? hstart : 0, istatus, rstatus, (long long)numbers[2]);
  for (int cell = cells - 1; cell >= 0; cell--)
    if (ierr[cell] != smog_IERR_SUCCESS) first_failure = ierr[cell];
  fwrite(c, 8, cells * smog_NSPEC, out);
  fwrite(rstatus, 8, cells * 20, out);
  fwrite(updated, 8, cells * smog_NREACT, out);
  fwrite(istatus, 4, cells * 20, out);
  fwrite(ierr, 4, cells, out);
  fwrite(&code, 4, 1, out);
  return fclose(out) || outcome != first_failure;
}
