"""Source for programs that have no Python: C for any processor, CUDA with its host code, and their interfaces."""
