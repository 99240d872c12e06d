"""What `hotloop chem` does: box runs and gridded runs, from options and files to output files."""
