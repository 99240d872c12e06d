"""Chemistry beside KPP's generated Fortran and musica: run `make bench-chem ARGS=--help`."""
